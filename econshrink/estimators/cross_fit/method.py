"""Double machine learning for the partially linear model (Chernozhukov and others, 2018, 4.1)."""

from collections.abc import Sequence

import numpy as np

from econshrink.arrays import record
from econshrink.core.design.resample import Resample
from econshrink.core.inference.cross_fitting import CrossFitting
from econshrink.core.inference.estimate import Estimate, Facts, Method
from econshrink.core.inference.regression import regress_residuals
from econshrink.core.lasso.equation import Equation, union


@record
class CrossFit(Method[Estimate]):
    """Regress the outcome's out-of-fold residual on the treatments', in each split."""

    equations: Sequence[Equation]
    cross_fitting: CrossFitting
    title = "Cross-fitting"

    def estimate(self, sample: Resample) -> Estimate:
        found = self.cross_fitting.predict(sample, self.equations)
        treatments, controls = found.targets[1:], union(found.selections)
        each = [
            regress_residuals(sample, treatments, split, controls | own, in_sample=own)
            for split, own in zip(found.residuals, found.in_sample, strict=True)
        ]
        controls |= np.any(found.in_sample, axis=0)
        return Estimate(
            regressions=each, selections=found.selections, selected=controls, out_of_fold=[found]
        )

    @property
    def facts(self) -> Facts:
        return self.cross_fitting.facts
