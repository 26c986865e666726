"""Average effects by cross-fitted, doubly robust scores (Chernozhukov and others, 2018, 5)."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.families import BINOMIAL, Outcome
from econshrink.core.design.resample import Resample
from econshrink.core.inference.cross_fitting import CrossFitting, OutOfFold
from econshrink.core.inference.estimate import Estimate, Facts, Method
from econshrink.core.inference.regression import Regression, ratio_of_means
from econshrink.core.lasso.equation import Equation, union
from econshrink.errors import DataError

Estimand = Literal["ATE", "ATT", "LATE", "LATT"]

_ZERO = 1e-9  # a probability, or a share of compliers, that is rounding error
_CERTAIN = 1 - 1e-12  # a chance of the other arm at which a row's weight is as good as infinite


@record
class AverageEstimate(Estimate):
    compliers: Sequence[Regression]  # the denominator, in each split
    propensity: Floats  # by split and row, before clipping
    own_arm: Floats  # the outcome's residuals in each row's own arm, by split

    @property
    def residual(self) -> Floats:
        return np.asarray(self.own_arm.mean(axis=0))


@record
class AverageEffect(Method[AverageEstimate]):
    """The assignment's effect on the outcome, over its effect on the treatment.

    The equations are the outcome's, the treatment's and, if there is one, the instrument's. The
    last of them is the assignment, so without an instrument the denominator is known.
    """

    equations: Sequence[Equation]
    cross_fitting: CrossFitting
    estimand: Estimand
    bounds: tuple[float, float]  # to which propensities are clipped

    def estimate(self, sample: Resample) -> AverageEstimate:
        design, (*others, assignment) = sample.design, self.equations
        assigned = design.given(assignment.target)
        # 1. Out of fold, predict the assignment, and every other variable within each arm.
        propensity = self._predict(sample, assignment, None)
        arms = [assigned == 0] if self.on_treated else [assigned == 0, assigned == 1]
        m = self._clipped(propensity.predictions(), assigned)
        by_arm = [[self._predict(sample, each, arm) for arm in arms] for each in others]
        # 2. Give each row a doubly robust score for the assignment's effect on those variables.
        residuals = [[found.errors() for found in each] for each in by_arm]
        scores = [_score(assigned, m, *each) for each in residuals]
        # 3. Divide the outcome's mean score by the treatment's.
        base = assigned if self.on_treated else np.ones(design.n)
        top, bottom = scores[0], scores[1] if len(scores) > 1 else np.broadcast_to(base, m.shape)
        weights, target = design.weights * sample.times, assignment.target
        if not (np.abs(bottom @ weights) > _ZERO * design.n).all():
            raise DataError("There are no compliers: the instrument does not move the treatment.")
        fits = [fit for found in (propensity, *chain(*by_arm)) for fit in found.selections]
        # On the treated, that arm's mean is the other's plus the effect.
        shift = (top @ weights / (base @ weights))[:, None] if self.on_treated else 0.0
        return AverageEstimate(
            regressions=[
                ratio_of_means(sample, target, *pair) for pair in zip(top, bottom, strict=True)
            ],
            compliers=[ratio_of_means(sample, target, each, base) for each in bottom],
            selections=fits,
            selected=union(fits),
            propensity=propensity.predictions(),
            own_arm=np.where(assigned > 0, residuals[0][-1] - shift, residuals[0][0]),
        )

    def _predict(self, sample: Resample, equation: Equation, arm: Flags | None) -> OutOfFold:
        """The outcome by least squares, and the treatment or instrument by a logit."""
        design = sample.design
        if equation.target != OUTCOME:
            binary = Outcome(
                family=BINOMIAL, y=design.given(equation.target), offset=np.zeros(design.n)
            )
            design = design.with_outcome(binary)
        return self.cross_fitting.predict(Resample(design, sample.counts), [equation], arm)

    def _clipped(self, propensity: Floats, assigned: Floats) -> Floats:
        if propensity.min() < -_ZERO or propensity.max() > 1 + _ZERO:
            raise DataError(
                "A propensity score is outside [0, 1]: its learner must be a classifier, with "
                "predict_proba."
            )
        m = np.clip(propensity, *self.bounds)
        if (np.abs(assigned - m) > _CERTAIN).any():
            raise DataError("A propensity score of 0 or 1 gives an infinite weight: raise `trim`.")
        return m

    @property
    def on_treated(self) -> bool:
        return self.estimand in ("ATT", "LATT")

    @property
    def title(self) -> str:
        return f"Doubly robust {self.estimand}"

    @property
    def facts(self) -> Facts:
        return [("Estimand", self.estimand), *self.cross_fitting.facts]


def _score(a: Floats, m: Floats, without: Floats, within: Floats | None = None) -> Floats:
    """The score of a variable v, given assignment a, propensity m, and v - g0 and v - g1.

    On average:     g1 - g0 + a (v - g1) / m - (1 - a) (v - g0) / (1 - m)
    On the treated: a (v - g0) - m (1 - a) (v - g0) / (1 - m), which needs no g1
    """
    control_weight = (1 - a) / np.where(a > 0, 1.0, 1 - m)
    if within is None:
        return np.asarray((a - m * control_weight) * without)
    return np.asarray(
        without - within + a / np.where(a > 0, m, 1.0) * within - control_weight * without
    )
