"""Double selection for a likelihood, carried on to the effects on the outcome's mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

from econshrink.arrays import record
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate, Facts, Guarded
from econshrink.core.inference.marginal import Change, average_changes
from econshrink.core.lasso.equation import Selection

from .likelihood import LikelihoodSelection, Maximum


@record
class MarginalEffects(Guarded[Estimate]):
    fit: LikelihoodSelection
    changes: Sequence[Change]
    left_out: Sequence[str]  # a note on each treatment that has no effect here
    takes_counts: ClassVar[bool] = False

    def estimate(self, sample: Resample) -> Estimate:
        return self.after(replace(self.fit, guard=self.guard).estimate(sample))

    def rescaled(self, fits: Sequence[Selection], scale: float) -> Self:
        return replace(self, fit=self.fit.rescaled(fits, scale))

    def after(self, best: Maximum) -> Estimate:
        fit = average_changes(
            best.design, best.variables, best.index, best.regressions[0], self.changes
        )
        return replace(best, regressions=[fit], notes=[*best.notes, *self.left_out])

    @property
    def title(self) -> str:
        return f"Marginal effects: {self.fit.title}"

    @property
    def facts(self) -> Facts:
        return self.fit.facts
