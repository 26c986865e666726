"""Quick draws where the guard takes every candidate, as it does with many rows and few columns.

Such a draw is OLS on them all. The full sample's orthonormal basis makes its normal equations so
well conditioned that single precision can solve them. The effect's error is then the product of two
residuals' errors, and those residuals are taken in double precision.
"""

from collections.abc import Sequence

import numpy as np

from econshrink.arrays import AnyFloats, Flags, Floats
from econshrink.core.design.design import OUTCOME, Design
from econshrink.core.design.rank import net, orthonormal, squares
from econshrink.core.lasso.batch import fit_draws
from econshrink.core.lasso.equation import Equation

from .estimate import Draw, as_draws
from .guard import takes_all
from .regression import identified

_AT_ONCE = 200_000  # values gathered at a time, which keeps them in the cache
_CLEARLY = 1e3  # times the least that may be left of a target, so that close calls are left out
_FRAGILE = 0.3  # a leverage above which a draw may lose most of a direction
# By precision: a pivot below which a direction is absent, and one above which it is accurate.
_PIVOTS = {np.float32: (0.0, 0.02), np.float64: (1e-13, 1e-8)}


class AllControls:
    """The fast path of a guarded fit on one design. Draws that it cannot vouch for are left out."""

    def __init__(self, design: Design, equations: Sequence[Equation], likely: Flags) -> None:
        self.equations, self.likely = equations, likely
        basis = orthonormal(design.values[equations[0].weights < np.inf])[0]
        self.basis = np.vstack([design.basis, basis])
        self.left = net(design.values[np.arange(len(equations))], self.basis)
        leverage = design.dependence.totals(squares(self.basis.T)[None]).max()
        self.precision = np.float32 if leverage < _FRAGILE else np.float64
        self.rows: AnyFloats = np.ascontiguousarray(
            np.vstack([self.basis, self.left]).T, self.precision
        )

    def __call__(self, design: Design, counts: Floats | None) -> list[Draw | None]:
        if counts is None:
            return [None]
        batch = fit_draws(design, counts, self.equations[1:], self.likely, prices=True)
        free = counts.sum(axis=1) - counts @ design.nested_by_row - len(design.basis)
        sizes, selects = batch.union.sum(axis=1), np.asarray(batch.coefficients.any(axis=2))
        sure = np.array(list(map(takes_all, sizes, free, batch.prices, selects, strict=True)))
        sure &= ~(batch.saturated | batch.stalled | batch.doubtful).any(axis=1)
        coef = np.zeros((len(counts), len(self.left), len(self.basis)))
        for b in np.flatnonzero(sure):
            sure[b] = self._solve(counts[b], coef[b])
        residuals = self.left - (coef.reshape(-1, len(self.basis)) @ self.basis).reshape(
            *coef.shape[:2], -1
        )
        products = (residuals * counts[:, None]) @ residuals.mT / design.n
        sure &= identified(products, np.full(len(self.left), _CLEARLY))
        params = np.full((len(counts), len(self.left) - 1), np.nan)
        params[sure] = np.linalg.solve(products[sure, 1:, 1:], products[sure, 1:, :1])[..., 0]
        params *= design.scale[OUTCOME] / design.scale[1 : len(self.left)]
        return as_draws(params, batch.union, [""] * len(counts), unless=~sure)

    def _solve(self, counts: Floats, coef: Floats) -> bool:
        """Write the targets' coefficients on the basis, and say whether they can be trusted."""
        from scipy.linalg import lapack

        used, k = np.flatnonzero(counts), len(self.basis)
        absent, accurate = _PIVOTS[self.precision]
        gram = np.zeros((self.rows.shape[1],) * 2)
        for part in np.array_split(used, 1 + len(used) * len(gram) // _AT_ONCE):
            rows = self.rows.take(part, axis=0)
            rows *= np.sqrt(counts[part], dtype=self.precision)[:, None]
            gram += rows.T @ rows
        upper, order, rank, _ = lapack.dpstrf(gram[:k, :k], tol=absent)
        if not rank or upper[rank - 1, rank - 1] ** 2 < accurate or (rank < k and not absent):
            return False
        kept = order[:rank] - 1
        coef[:, kept] = lapack.dpotrs(upper[:rank, :rank], gram[kept, k:])[0].T
        return True
