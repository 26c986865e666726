"""Double selection (Belloni, Chernozhukov and Hansen, 2014)."""

from dataclasses import dataclass

import numpy as np

from econshrink.arrays import Floats
from econshrink.core.design.design import Design
from econshrink.core.inference.bootstrap import COLLINEAR, NO_FREEDOM, Estimates, Pipeline
from econshrink.core.lasso.fit import Lassos, lasso_failures
from econshrink.engine.lassos import Fits
from econshrink.engine.workspace import NEGLIGIBLE, VANISHED


@dataclass(frozen=True, eq=False)
class DoubleSelection(Pipeline):
    """Select for the outcome, select for each treatment, and run OLS with all that was selected.

    The first of the lassos' targets is the outcome, and the rest are the treatments.
    """

    lassos: Lassos

    @property
    def batched(self) -> bool:
        return self.lassos.batched

    def size(self, design: Design) -> int:
        return len(self.lassos.targets) - 1

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        return self.estimate(design, self.lassos.fit_one(design, counts))

    def __call__(self, design: Design, counts: Floats | None) -> Estimates:
        if self.batched:
            return self.estimate(design, self.lassos.fit(design, counts))
        return super().__call__(design, counts)  # tuning can fail

    def estimate(self, design: Design, fits: Fits) -> Estimates:
        """Regress the outcome's residual on the treatments' (Frisch, Waugh and Lovell)."""
        norms, scale = fits.state["norm"], design.scale[self.lassos.targets]
        norms = np.where(norms**2 > VANISHED, norms, np.inf)
        shares = fits.cross / (
            norms[:, None] * norms[:, :, None]
        )  # of what the resample began with
        treatments, with_outcome = fits.cross[:, 1:, 1:], fits.cross[:, 1:, :1]
        count = treatments.shape[1]
        params = np.full((len(treatments), count), np.nan)
        if count == 1:
            identified = np.minimum(shares[:, 0, 0], shares[:, 1, 1]) > NEGLIGIBLE
            np.divide(with_outcome[:, 0], treatments[:, 0], out=params, where=identified[:, None])
        else:
            identified = (
                np.minimum(shares[:, 0, 0], np.linalg.eigvalsh(shares[:, 1:, 1:])[:, 0])
                > NEGLIGIBLE
            )
            params[identified] = np.linalg.solve(treatments[identified], with_outcome[identified])[
                ..., 0
            ]
        if scale[1:].all():
            params *= scale[0] / scale[1:]
        failures = lasso_failures(fits)
        for b in np.flatnonzero(~identified | (fits.df <= count)):
            failures[b] = failures[b] or (NO_FREEDOM if fits.df[b] <= count else COLLINEAR)
        return Estimates(params, fits.union, failures)
