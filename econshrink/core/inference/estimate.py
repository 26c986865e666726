"""The one protocol: a method takes a resample and returns an estimate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.core.design.design import OUTCOME, Design
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.equation import Selection
from econshrink.core.lasso.fit import LassoFit

from .confounding import Exposure
from .covariance import Covariance, effective_clusters, median_rule
from .cross_fitting import OutOfFold
from .regression import Regression

Facts = list[tuple[str, str]]  # labels and values, for the top of a summary


@record
class Estimate:
    """What a method of inference found. Errors, tests, bands and tables are all built from it."""

    regressions: Sequence[Regression]  # the last step, once for each split of the sample
    selections: Sequence[Selection]  # what each fit of each equation chose
    selected: Flags  # the columns in use
    out_of_fold: Sequence[OutOfFold] = ()  # the predictions of any cross-fitting
    notes: Sequence[str] = ()  # for the summary
    cautions: Sequence[str] = ()  # for the summary, and also warned of
    guarded: bool = False  # whether the guard added columns
    inflation: float = 1.0  # a factor on the standard errors
    failure: str = ""  # why there is no estimate, where a result is of use without one

    @cached_property
    def params(self) -> Floats:
        """In the data's units; the median over any splits."""
        each = [fit.params for fit in self.regressions]
        return each[0] if len(each) == 1 else np.asarray(np.median(each, axis=0))

    @property
    def residual(self) -> Floats:
        """The outcome's, in the data's units; the mean over any splits."""
        each = [fit.source.as_given(OUTCOME, fit.residual) for fit in self.regressions]
        return np.asarray(np.mean(each, axis=0))

    @property
    def influence(self) -> Floats | None:
        """Each row's first-order effect on each of `params`, if that is known."""
        rows, everyone = self.regressions[0].source.origin
        influence = np.zeros((len(self.params), everyone.n))
        influence[:, rows] = np.mean([fit.influence for fit in self.regressions], axis=0)
        return influence

    @property
    def effective_clusters(self) -> float:
        return effective_clusters(self.regressions[0])

    def covariance(self, kind: str | None) -> Covariance:
        found = median_rule(self.regressions, kind, self.guarded)
        return found if self.inflation == 1 else found.times(self.inflation)

    @property
    def lassos(self) -> list[LassoFit]:
        """The least-squares lassos that were kept whole, so that a variant can start from them."""
        return [each for each in self.selections if isinstance(each, LassoFit)]


class Estimated(Protocol):
    """All that a bootstrap needs of an estimate."""

    @property
    def params(self) -> Floats: ...

    @property
    def selected(self) -> Flags: ...

    @property
    def failure(self) -> str: ...


@record
class Draw:
    """An estimate in one bootstrap sample, or why there is none."""

    params: Floats = field(default_factory=lambda: np.empty(0))
    selected: Flags = field(default_factory=lambda: np.zeros(1, bool))
    failure: str = ""


def as_draws(
    params: Floats, selected: Flags, failures: Sequence[str], unless: Flags
) -> list[Draw | None]:
    """A draw for each row, but for those marked, which are left to the method's plain steps."""
    return [
        None if left else Draw(params=values, selected=chosen, failure=why)
        for values, chosen, why, left in zip(params, selected, failures, unless, strict=True)
    ]


FastPath = Callable[[Design, Floats | None], list[Draw | None]]  # a draw for each row of counts


@record
class Method[Found: Estimated](ABC):
    """An estimator with all its choices made, ready to run on any resample. It sees arrays only."""

    takes_counts: ClassVar[bool] = True  # or else each draw's rows are prepared as a new design
    has_subgroups: ClassVar[bool] = False  # whether `within` is known to be right for it

    @abstractmethod
    def estimate(self, sample: Resample) -> Found:
        """Take the method's steps. Raise a `NoEstimate` if these rows defeat it."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def facts(self) -> Facts:
        """The options that a summary should show."""
        return []

    def fast_path(self, design: Design, full: Found) -> FastPath | None:
        """A quicker way to the same draws, given the full sample's estimate, if there is one."""
        return None

    @property
    def keeps_predictions(self) -> bool:
        """Whether `within` needs no candidates, which then are not prepared for it."""
        return False

    def within(self, subgroup: Resample, whole: Found) -> Found:
        """The estimate in a subgroup of the rows, which may borrow from that in them all."""
        return self.estimate(subgroup)

    def exposure(self, found: Found, effect: int) -> Exposure:
        """How far a confounder outside the data could move one of the effects."""
        raise ValueError(
            f"{self.title} has no robustness(). It is for DoubleSelection by least squares, "
            "PartiallingOut, CrossFit, and TreatmentEffect without an instrument."
        )


@record
class Guarded[Found: Estimated](Method[Found]):
    """A method that can also control for what the guard adds. Without that, it is as published."""

    guard: bool

    @abstractmethod
    def rescaled(self, fits: Sequence[Selection], scale: float) -> Self:
        """The same method at a multiple of the penalties that gave these fits."""

    def again(self, sample: Resample, other: Found) -> Found:
        """The same as `estimate`, given that of the other variant, whose first steps it shares."""
        return self.estimate(sample)
