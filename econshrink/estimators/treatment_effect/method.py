"""Average effects by cross-fitted, doubly robust scores (Chernozhukov and others, 2018, 5)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Literal

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.families import BINOMIAL, Outcome
from econshrink.core.design.resample import Resample
from econshrink.core.inference.cross_fitting import CrossFitting, OutOfFold
from econshrink.core.inference.estimate import Estimate, Facts, Method
from econshrink.core.inference.regression import Regression, ratio_of_means, require_noise
from econshrink.core.lasso.equation import Equation, union
from econshrink.errors import DataError

Estimand = Literal["ATE", "ATT", "LATE", "LATT"]

_TREATMENT = 1  # its place among the variables
_ZERO = 1e-9  # a probability, or a share of compliers, that is rounding error
_CERTAIN = 1 - 1e-12  # a chance of the other arm at which a row's weight is as good as infinite


@record
class AverageEstimate(Estimate):
    """Its `out_of_fold` has the assignment's predictions, and then each other variable's by arm."""

    compliers: Sequence[Regression]  # the denominator, in each split
    on_treated: bool

    @cached_property
    def propensity(self) -> Floats:
        """By split and row, before clipping."""
        return self.out_of_fold[0].predictions()

    @property
    def residual(self) -> Floats:
        """Net of the mean in each row's own arm. On the treated, that is the other's, shifted."""
        assignment, without = self.out_of_fold[0], self.out_of_fold[1].errors().mean(axis=0)
        assigned = assignment.design.given(assignment.targets[0])
        if self.on_treated:
            share = np.median([fit.params for fit in self.compliers])
            return np.asarray(without - assigned * self.params * share)
        within = self.out_of_fold[2].errors().mean(axis=0)
        return np.asarray(np.where(assigned > 0, within, without))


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
        weights = _weights(
            assigned, self._clipped(propensity.predictions(), assigned), self.on_treated
        )
        arms = [assigned == 0] if self.on_treated else [assigned == 0, assigned == 1]
        means = [[self._predict(sample, each, arm) for arm in arms] for each in others]
        # 2. Give each row a doubly robust score for the assignment's effect on those variables.
        on_outcome, *local = (_score(assigned, weights, *by_arm) for by_arm in means)
        population = assigned if self.on_treated else np.ones(design.n)
        on_treatment = (
            local[0] if local else np.broadcast_to(population, weights.shape)
        )  # all comply
        if not (np.abs(on_treatment @ (design.weights * sample.times)) > _ZERO * design.n).all():
            raise DataError("There are no compliers: the instrument does not move the treatment.")
        # 3. In each split, divide the outcome's mean score by the treatment's.
        ratio = partial(ratio_of_means, sample, _TREATMENT)
        predictions = [propensity, *chain(*means)]
        fits = [fit for each in predictions for fit in each.selections]
        effects, used = list(map(ratio, on_outcome, on_treatment)), union(fits)
        require_noise(sample, effects[0].residual, used, spent=0)
        compliers = [ratio(scores, population) for scores in on_treatment]

        def weighed(fit: Regression, weight: Floats) -> Regression:
            fit = replace(fit, adjusted_for=np.flatnonzero(used), instrument=assignment.target)
            return replace(fit, representer=fit.directions * weight)

        return AverageEstimate(
            regressions=list(map(weighed, effects, weights)),
            compliers=list(map(weighed, compliers, weights)),
            selections=fits,
            selected=used,
            out_of_fold=predictions,
            on_treated=self.on_treated,
        )

    def _predict(self, sample: Resample, equation: Equation, arm: Flags | None) -> OutOfFold:
        """The outcome by least squares, and the treatment or instrument by a logit."""
        design = sample.design
        if equation.target != OUTCOME:
            y, offset = design.given(equation.target), np.zeros(design.n)
            design = design.with_outcome(Outcome(family=BINOMIAL, y=y, offset=offset))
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


def _weights(a: Floats, m: Floats, on_treated: bool) -> Floats:
    """The inverse-propensity weight of each row's residual, given assignment a and propensity m.

    On average:     a / m - (1 - a) / (1 - m)
    On the treated: a - m (1 - a) / (1 - m)
    """
    own_chance = np.where(a > 0, m, 1 - m)
    if on_treated:
        return np.where(a > 0, 1.0, -m / np.where(a > 0, 1.0, own_chance))
    return np.asarray((2 * a - 1) / own_chance)


def _score(a: Floats, weights: Floats, g0: OutOfFold, g1: OutOfFold | None = None) -> Floats:
    """The score of a variable v, given its means g0 and g1 in the arms.

    On average:     g1 - g0 + weight (v - g_a)
    On the treated: weight (v - g0), which needs no g1
    """
    without = g0.errors()
    if g1 is None:
        return np.asarray(weights * without)
    within = g1.errors()
    return np.asarray(without - within + weights * np.where(a > 0, within, without))
