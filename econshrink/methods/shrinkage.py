"""One penalized regression as a pipeline, and its unpenalized refit."""

from dataclasses import dataclass

import numpy as np

from ..engine.jit import Floats, Ints
from ..engine.lassos import LASSO, Fits
from .design import Design, orthonormal
from .resampling import UNCONVERGED, Estimates
from .selection import Lassos, lasso_failures


@dataclass(frozen=True, eq=False)
class LassoRegression:
    """The lasso or square-root lasso of the design's first variable."""

    lassos: Lassos
    reported: Ints  # the columns whose coefficients follow the unpenalized ones

    @property
    def batched(self) -> bool:
        return self.lassos.batched

    def __call__(self, design: Design, counts: Floats | None) -> Estimates:
        return self.estimate(design, counts, self.lassos.fit(design, counts))

    def estimate(self, design: Design, counts: Floats | None, fits: Fits) -> Estimates:
        params = in_order(design, fits.coef[:, LASSO, 0], self.reported, counts)
        failures = [why if why == UNCONVERGED else "" for why in lasso_failures(fits)]
        return Estimates(params, fits.union, failures)


def in_order(design: Design, coef: Floats, reported: Ints, counts: Floats | None = None) -> Floats:
    """Turn rows of coefficients on design.values into what users see."""
    return np.hstack([design.unpenalized(0, coef, counts), design.in_units(0, coef)[:, reported]])


def least_squares(design: Design, columns: Ints) -> tuple[Floats, Floats]:
    """Return OLS coefficients on design.values, and each row's influence on those of `columns`.

    A column that the earlier ones span gets zero.
    """
    values = design.values
    basis, kept = orthonormal(values[columns])
    directions = np.zeros((len(columns), design.n))
    directions[kept] = np.linalg.solve(basis @ values[columns[kept]].T, basis)
    coef = np.zeros(len(values))
    coef[columns] = directions @ values[0]
    return coef, directions * (values[0] - basis @ values[0] @ basis)
