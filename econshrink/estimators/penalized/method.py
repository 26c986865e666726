"""One penalized regression as a pipeline, and its unpenalized refit."""

from dataclasses import dataclass

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.design.standardize import orthonormal
from econshrink.core.inference.bootstrap import UNCONVERGED, Estimates, Pipeline
from econshrink.core.lasso.fit import Lassos, Rule, lasso_failures
from econshrink.core.lasso.levels import fit_penalty
from econshrink.core.lasso.penalties import Penalty
from econshrink.core.lasso.tuning import Path, Tuning
from econshrink.engine.lassos import LASSO, Fits


@dataclass(frozen=True, eq=False)
class Layout:
    """How coefficients are shown: the unpenalized ones, then some columns', in the data's units."""

    reported: Ints
    prior: Floats  # by column; the design is centred at it

    def size(self, design: Design) -> int:
        return len(design.explained) + len(self.reported)

    def params(self, design: Design, coef: Floats, on_basis: Floats) -> Floats:
        """Convert rows of coefficients on design.values and design.basis."""
        own = (design.in_units(0, coef) + self.prior)[:, self.reported]
        return np.hstack([design.unpenalized(0, coef, on_basis), own])


@dataclass(frozen=True, eq=False)
class LassoRegression(Pipeline):
    """The lasso or square-root lasso of variable 0, at a given or plug-in level."""

    lassos: Lassos
    layout: Layout

    @property
    def batched(self) -> bool:
        return self.lassos.batched

    def size(self, design: Design) -> int:
        return self.layout.size(design)

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        return self(design, None if counts is None else counts[None])

    def __call__(self, design: Design, counts: Floats | None) -> Estimates:
        return self.estimate(design, counts, self.lassos.fit(design, counts))

    def estimate(self, design: Design, counts: Floats | None, fits: Fits) -> Estimates:
        coef = fits.coef[:, LASSO, 0]
        params = self.layout.params(design, coef, design.on_basis(0, coef, counts))
        failures = [why if why == UNCONVERGED else "" for why in lasso_failures(fits)]
        return Estimates(params, fits.union, failures)


@dataclass(frozen=True, eq=False)
class PenalizedRegression(Pipeline):
    """Any penalty, or the best of several, under any rule."""

    penalties: list[Penalty]
    rule: Rule
    layout: Layout

    def fit(self, resample: Resample) -> tuple[Path, Tuning | None]:
        return fit_penalty(self.penalties, self.rule, resample, 0)

    def size(self, design: Design) -> int:
        return self.layout.size(design)

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        coef, on_basis = self.fit(Resample(design, counts))[0].coefficients
        return Estimates(self.layout.params(design, coef, on_basis), coef != 0, [""])


def refit(design: Design, columns: Ints) -> tuple[Floats, Floats, Floats | None] | None:
    """Fit some columns without a penalty; None under separation.

    Returns the coefficients on design.values and on design.basis and, for least squares, each
    row's influence on those of `columns`. A column that the earlier ones span gets zero.
    """
    values, coef, k = design.values, np.zeros(len(design.scale)), len(design.basis)
    basis, kept = orthonormal(values[columns])
    if design.outcome:
        plain = np.vstack([design.basis * design.n**0.5, values[columns[kept]]]) / np.sqrt(
            design.weights
        )
        best = design.outcome.maximize(plain, design.weights)
        if best is None:
            return None
        coef[columns[kept]] = best[k:]
        return coef, best[:k] * design.n**0.5, None
    directions = np.zeros((len(columns), design.n))
    directions[kept] = np.linalg.solve(basis @ values[columns[kept]].T, basis)
    coef[columns] = directions @ values[0]
    return coef, np.zeros(k), directions * (values[0] - basis @ values[0] @ basis)
