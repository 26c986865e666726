"""Double selection (Belloni, Chernozhukov and Hansen, 2014)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from econshrink.arrays import Flags, record
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.inference.after_lassos import AfterLassos
from econshrink.core.inference.estimate import Estimate, FastPath
from econshrink.core.inference.guard import guard
from econshrink.core.inference.regression import regress
from econshrink.core.lasso.equation import Selection, among, union
from econshrink.core.lasso.fit import LassoFit


@record
class DoubleSelection(AfterLassos):
    """Select for the outcome, select for each treatment, and run OLS with all that was selected."""

    keep: Flags  # controls that are used whether selected or not

    def refit(
        self, sample: Resample, outcome: Selection, treatments: Sequence[LassoFit]
    ) -> Estimate:
        published = union([outcome, *treatments]) | self.keep
        controls = published | guard(treatments) if self.guard else published
        ols = regress(sample, self.treatments, controls)
        return Estimate(
            regressions=[ols],
            selections=[outcome, *treatments],
            selected=controls,
            guarded=bool((controls != published).any()),
        )

    @property
    def title(self) -> str:
        return "Double selection"

    def fast_path(self, design: Design, full: Estimate) -> FastPath | None:
        return self.engine_draws(design, full, joint=self.keep)

    def rescaled(self, fits: Sequence[Selection], scale: float) -> Self:
        if scale:
            return super().rescaled(fits, scale)
        # Without a penalty every candidate is used, so no lasso need select any.
        none = np.zeros_like(self.keep)
        idle = [replace(each, weights=among(none), rule=1.0) for each in self.equations]
        assert isinstance(fits[-1], LassoFit)
        return replace(self, equations=idle, keep=fits[-1].candidates)
