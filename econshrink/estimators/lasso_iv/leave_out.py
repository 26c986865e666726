"""A first stage that predicts each row, or each cluster, from the others alone.

A fit to all rows contains each row's own error, and so pulls the estimate towards OLS. Here a ridge
fit, for many faint instruments, and a lasso, for a few clear ones, each have that part taken out
(Kolesar, 2013; Hansen and Kozbur, 2014). The two are then stacked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core.design.dependence import group_sums, recode
from econshrink.core.design.design import Design
from econshrink.core.design.rank import NEGLIGIBLE, net, orthonormal, squares
from econshrink.core.design.resample import Resample
from econshrink.core.inference.leverage import Hat, quick_dummies
from econshrink.core.lasso.equation import among
from econshrink.core.lasso.fit import LassoFit, lasso

_STRETCHES = 10  # of time, each left out in turn
_MOST_KEPT = 0.99  # of any direction, so that an instrument seen in one row predicts nothing there
_RIDGES = np.geomspace(1e2, 1e-8, 61)  # penalties to try, over the largest eigenvalue
_LIGHTER = 0.5  # of a plug-in penalty, which at its full level shrinks too much to predict well
_LEAST_SCORE = 2.0  # self-normalized, which an instrument seen in under five rows cannot reach


def left_out_parts(design: Design, confining: Sequence[int]) -> list[tuple[int, Ints | None]]:
    """What is left out together, and with which sign. A draw's copies stay with each other.

    Clusters that confine the instruments, as judges do their dummies, would take those with them.
    """
    rows, whole = design.origin
    ways = [codes for k, codes in enumerate(whole.groups[:2]) if k not in confining]
    if whole.serial and not confining:
        periods = recode(whole.periods)
        ways = [periods * _STRETCHES // (periods.max() + 1)]
    if not ways:
        return [(1, None if design.source is None else recode(rows))]
    signed = zip((1, 1, -1), whole.groups if len(ways) == 2 else ways, strict=False)
    return [(sign, recode(codes[rows])) for sign, codes in signed]


@record
class Learned:
    """One treatment's instrument."""

    coef: Floats  # on the instruments, from all rows
    values: Floats  # each row's prediction from the others
    spill: Floats  # times a residual: the standard deviation that rows add by predicting each other
    dense: float  # the share of its fit that the ridge gives


@record
class FirstStages:
    """The treatments' predictions from the instruments, net of some controls."""

    design: Design
    controls: Flags
    instruments: Flags
    parts: Sequence[tuple[int, Ints | None]]

    @cached_property
    def basis(self) -> Floats:
        """Of the controls."""
        return orthonormal(self.design.values[self.controls])[0]

    @cached_property
    def z(self) -> Floats:
        return net(self.design.values[self.instruments], self.basis)

    @cached_property
    def components(self) -> tuple[Floats, Floats]:
        """The instruments' eigenvalues, and their principal components with length one."""
        z, wide = self.z, len(self.z) > self.design.n
        sizes, turn = np.linalg.eigh(z.T @ z if wide else z @ z.T)
        turn, sizes = (each[sizes > NEGLIGIBLE * self.design.n] for each in (turn.T, sizes))
        return sizes, turn if wide else turn / np.sqrt(sizes)[:, None] @ z

    def learn(self, target: int, selection: LassoFit | None) -> Learned:
        """Stack the ridge fits and, given the treatment's lasso, a lighter one."""
        from scipy.optimize import nnls

        design, d = self.design, net(self.design.values[target], self.basis)
        fits = list(self._ridges(d))
        ridges = len(fits)
        fits += self._lassos(d, selection) if selection else []
        coef = np.array([own for own, _ in fits])
        own = np.array([self._own_part(d, basis) for _, basis in fits])
        own = net(design.cleared(own), self.basis)
        values = coef @ self.z - own
        shares = [squares(basis) for _, basis in fits]
        spill = own * np.array([np.linalg.norm(each) / each.sum() for each in shares])[:, None]
        # The weights maximize the strength that is reported, so each fit pays for its own noise.
        columns = np.vstack([values.T, spill @ d / np.sqrt(d @ d / design.n)])
        sizes = np.maximum(np.linalg.norm(columns, axis=0), TINY)
        weights = nnls(columns / sizes, np.r_[d, 0.0])[0] / sizes
        gains = weights * (values @ d)
        return Learned(
            coef=weights @ coef if weights.any() else coef[0],
            values=weights @ values,
            spill=weights @ spill,
            dense=float(gains[:ridges].sum() / max(gains.sum(), TINY)),
        )

    def _ridges(self, d: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yield coefficients, each with the B for which the fit moves with d by B'B.

        The marginal likelihood sets the penalty. It takes what dependent rows share for signal, so
        they get a heavy penalty too.
        """
        design, (sizes, components) = self.design, self.components
        kept = np.minimum(sizes / (sizes + sizes.max() * _RIDGES[:, None]), _MOST_KEPT)
        moments, free = components @ d, design.n - design.absorbed - len(self.basis)
        loss = free * np.log(d @ d - kept @ moments**2) - np.log1p(-kept).sum(axis=1)
        heavy = [sizes / (sizes + 2 * sizes.mean())] * design.dependence.dependent
        for shares in kept[loss.argmin()], *heavy:
            coef = self.z @ (shares * moments / sizes @ components)
            yield coef, components * np.sqrt(shares)[:, None]

    def _lassos(self, d: Floats, first: LassoFit) -> Iterator[tuple[Floats, Floats]]:
        """The same for a lasso, unless it is empty. It moves as OLS on its columns would."""
        design, weights = self.design, among(self.instruments & first.candidates)
        least = np.sqrt(design.dependence.variances(self.z * d)) * _LEAST_SCORE / design.n
        level = first.loadings * first.lam * (_LIGHTER if first.equation.refits else 1.0)
        weights[self.instruments] *= np.maximum(
            level[self.instruments], least * design.scale[first.target] + TINY
        )
        weights[self.controls] = 0.0
        equation = replace(first.equation, weights=weights, rule=1.0)
        coef = lasso(Resample(design), equation, may_saturate=True).coefficients[self.instruments]
        if len(basis := orthonormal(self.z[coef != 0])[0]):
            yield coef, basis * _MOST_KEPT**0.5

    @cached_property
    def _hats(self) -> list[Hat]:
        most = quick_dummies(self.design.n)
        return [Hat.on(self.design, (self.basis,), codes, most) for _, codes in self.parts]

    def _own_part(self, d: Floats, basis: Floats) -> Floats:
        """How far each row's fit falls when its part is left out, of the controls' fit as well."""
        residual, total = net(d, basis), np.zeros(len(d))
        for (sign, codes), hat in zip(self.parts, self._hats, strict=True):
            error = replace(hat, bases=(*hat.bases, basis)).undo(residual[None], False)[0][0]
            pull = basis * error if codes is None else group_sums(basis * error, codes)[:, codes]
            total += sign * hat.unseen * np.einsum("ki,ki->i", basis, pull)
        return total
