"""Partialling out (Chernozhukov, Hansen and Spindler, 2015)."""

from collections.abc import Sequence

import numpy as np

from econshrink.arrays import record
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.inference.after_lassos import AfterLassos
from econshrink.core.inference.estimate import Estimate, FastPath
from econshrink.core.inference.guard import guard
from econshrink.core.inference.regression import regress_residuals
from econshrink.core.lasso.equation import Selection, union
from econshrink.core.lasso.fit import LassoFit


@record
class PartiallingOut(AfterLassos):
    """Regress the outcome's post-lasso residual on the treatments'."""

    title = "Partialling out"

    def refit(
        self, sample: Resample, outcome: Selection, treatments: Sequence[LassoFit]
    ) -> Estimate:
        fits = [outcome, *treatments]
        added = guard(treatments) if self.guard else np.zeros_like(outcome.selected)
        residuals = np.array([sample.left_of(fit.target, fit.selected | added) for fit in fits])
        controls = union(fits) | added
        ols = regress_residuals(sample, self.treatments, residuals, controls, in_sample=controls)
        return Estimate(
            regressions=[ols],
            selections=fits,
            selected=controls,
            guarded=bool((controls != union(fits)).any()),
        )

    def fast_path(self, design: Design, full: Estimate) -> FastPath | None:
        return self.engine_draws(design, full, joint=None)
