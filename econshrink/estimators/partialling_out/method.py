"""Partialling out (Chernozhukov, Hansen and Spindler, 2015)."""

import numpy as np

from econshrink.arrays import record
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.inference.after_lassos import AfterLassos
from econshrink.core.inference.estimate import Estimate, FastPath
from econshrink.core.inference.regression import regress_residuals
from econshrink.core.lasso.equation import union
from econshrink.core.lasso.fit import lassos


@record
class PartiallingOut(AfterLassos):
    """Regress the outcome's post-lasso residual on the treatments'."""

    title = "Partialling out"

    def estimate(self, sample: Resample) -> Estimate:
        fits = lassos(sample, self.equations)
        residuals, controls = np.array([fit.residual() for fit in fits]), union(fits)
        ols = regress_residuals(sample, self.treatments, residuals, controls, in_sample=controls)
        return Estimate(regressions=[ols], selections=fits, selected=controls)

    def fast_path(self, design: Design, full: Estimate) -> FastPath | None:
        return self.engine_draws(design, full, joint=None)
