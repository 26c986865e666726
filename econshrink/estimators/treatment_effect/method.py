"""Average effects by cross-fitted, doubly robust scores (Chernozhukov and others, 2018, 5)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.core.design.dependence import group_sums
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.effects import constant_within
from econshrink.core.design.families import BINOMIAL, Outcome
from econshrink.core.design.likelihood import LikelihoodDesign
from econshrink.core.design.resample import Resample
from econshrink.core.inference.confounding import Exposure
from econshrink.core.inference.cross_fitting import CrossFitting, OutOfFold
from econshrink.core.inference.estimate import Estimate, Facts, Guarded
from econshrink.core.inference.guard import ROWS_PER_COLUMN, guard
from econshrink.core.inference.regression import Regression, ratio_of_means, regress, require_noise
from econshrink.core.inference.t_tests import Instrumented
from econshrink.core.lasso.equation import Equation, Selection, scaled_equations, union
from econshrink.core.lasso.fit import lassos
from econshrink.core.lasso.plugin import PlugIn
from econshrink.errors import DataError

from .balance import Balance, calibrated, ratio

Estimand = Literal["ATE", "ATT", "LATE", "LATT"]
_Parts = tuple[Floats, Floats | None]  # by split and row: errors, and any predicted gains

_UNITS_PER_SLOPE = 10  # rows or clusters of the smaller arm, for each slope of its own
_TREATMENT = 1  # its place among the variables
_ZERO = 1e-9  # a probability, or a share of compliers, that is rounding error
_CERTAIN = 1 - 1e-12  # a chance of the other arm at which a row's weight is as good as infinite


@record
class AverageEstimate(Instrumented):
    """Its `out_of_fold` has the assignment's predictions, and then each other variable's by arm."""

    compliers: Sequence[Regression]  # the denominator, in each split
    propensity: Floats  # by split and row, before clipping
    on_treated: bool

    def under(self, gaps: Floats) -> Estimate:
        each = [
            replace(
                fit,
                residual=fit.residual + gaps * share.residual,
                extra=fit.extra + gaps.item() * share.extra / share.params.item(),
            )
            for fit, share in zip(self.regressions, self.compliers, strict=True)
        ]
        return replace(self, regressions=each)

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
class AverageEffect(Guarded[AverageEstimate]):
    """The assignment's effect on the outcome, over its effect on the treatment.

    The equations are the outcome's, the treatment's and, if there is one, the instrument's. The
    last of them is the assignment, so without an instrument the denominator is known.
    """

    equations: Sequence[Equation]
    cross_fitting: CrossFitting
    estimand: Estimand
    bounds: tuple[float, float]  # to which propensities are clipped
    has_subgroups = True

    def estimate(self, sample: Resample) -> AverageEstimate:
        """Out of fold, predict the assignment, and every other variable within each arm."""
        *others, assignment = self.equations
        assigned, predictions = sample.design.given(assignment.target), []
        predictions.append(self._predict(sample, assignment, None))
        arms = [assigned == 0] if self.on_treated else [assigned == 0, assigned == 1]
        predictions += [self._predict(sample, each, arm) for each in others for arm in arms]
        return self._from(sample, predictions)

    def again(self, sample: Resample, other: AverageEstimate) -> AverageEstimate:
        return self._from(sample, other.out_of_fold)

    @property
    def keeps_predictions(self) -> bool:
        return not self.guard

    def within(self, subgroup: Resample, whole: AverageEstimate) -> AverageEstimate:
        """The predictions stand, and the guard balances the subgroup's own arms."""
        return self._from(subgroup, [each.on(subgroup.design) for each in whole.out_of_fold])

    def exposure(self, found: AverageEstimate, effect: int) -> Exposure:
        """From the outcome's noise in each arm, and the variance of the weights."""
        if len(self.equations) > 2:
            return super().exposure(found, effect)
        design, outcome = found.out_of_fold[1].design, found.out_of_fold[1:]
        a, shares = design.given(_TREATMENT), design.weights / design.n
        if self.on_treated:
            outcome = [*outcome, self._predict(Resample(design), self.equations[OUTCOME], a == 1)]
        m = self._clipped(found.propensity, a)
        own, mean = (a / (a @ shares), m / (a @ shares)) if self.on_treated else (1.0, 1.0)
        plain = (mean * _weights(a, m, False)) ** 2
        debiased = 2 * own * mean / (m * (1 - m)) - plain
        # Poor propensities can make the debiased estimate of that variance negative.
        variance = np.where((debiased @ shares > 0)[:, None], debiased, plain)
        return Exposure.from_rows(_parts(a, *outcome)[0] ** 2 * shares, variance * shares, shares)

    def rescaled(self, fits: Sequence[Selection], scale: float) -> Self:
        return replace(self, equations=scaled_equations(self.equations, scale, fits))

    def _from(self, sample: Resample, predictions: Sequence[OutOfFold]) -> AverageEstimate:
        design, assignment, step = sample.design, self.equations[-1], 2 - self.on_treated
        assigned, propensity = design.given(assignment.target), predictions[0].predictions()
        means = [
            _parts(assigned, *predictions[k : k + step]) for k in range(1, len(predictions), step)
        ]
        fits = [fit for each in predictions for fit in each.selections]
        _require_chances(propensity)
        added = np.zeros(len(design.scale), bool)
        if self.guard:
            added, balance = self._guard(sample, assigned)
            propensity = np.array([calibrated(sample, assigned, each) for each in propensity])
        weights = _weights(assigned, self._clipped(propensity, assigned), self.on_treated)
        if self.guard:
            effects = self._balanced(balance, weights, means)
        else:
            effects = self._scored(sample, assigned, weights, means)
        used = union(fits) | added
        named = partial(
            replace,
            instrument=assignment.target,
            adjusted_for=np.flatnonzero(used),
            in_sample=np.flatnonzero(added),
        )
        each = [list(map(named, pair)) for pair in effects]
        require_noise(sample, each[0][0].residual, used, spent=0)
        return AverageEstimate(
            regressions=[effect for effect, _ in each],
            compliers=[share for _, share in each],
            selections=fits,
            selected=used,
            out_of_fold=predictions,
            propensity=propensity,
            on_treated=self.on_treated,
            guarded=bool(added.any()),
        )

    def _scored(
        self, sample: Resample, assigned: Floats, weights: Floats, means: Sequence[_Parts]
    ) -> Iterator[tuple[Regression, Regression]]:
        """In each split, the outcome's mean score over the treatment's, and that denominator."""
        design = sample.design
        on_outcome, *local = (
            weights * errors + (0.0 if gains is None else gains) for errors, gains in means
        )
        population = assigned if self.on_treated else np.ones(design.n)
        for k, weight in enumerate(weights):
            moved = local[0][k] if local else population  # or else all comply
            _require_compliers(float(moved @ (design.weights * sample.times)) / design.n)
            pairs = (on_outcome[k], moved), (moved, population)
            fits = [ratio_of_means(sample, _TREATMENT, *pair) for pair in pairs]
            effect, share = (replace(fit, representer=fit.directions * weight) for fit in fits)
            yield effect, share

    def _guard(self, sample: Resample, assigned: Floats) -> tuple[Flags, Balance]:
        """The assignment's predictors, by least squares. An arm limits those that it must fit."""
        target, dependence = self.equations[-1].target, sample.design.dependence
        fits = lassos(sample, [replace(self.equations[-1], rule=PlugIn())])
        rows = np.array([1 - assigned, assigned]) * sample.times
        added = guard(fits, rows[0].sum() / ROWS_PER_COLUMN if self.on_treated else np.inf)
        regress(sample, np.array([target]), added)  # unless they reproduce the assignment
        if self.on_treated:
            return added, Balance.on_treated(sample, assigned, added)
        for codes in dependence.groups[:1]:
            if constant_within(assigned, codes):
                rows = group_sums(rows, codes) / np.bincount(codes)
        apart = added & guard(fits, rows.sum(axis=1).min() / _UNITS_PER_SLOPE)
        return added, Balance.on_average(sample, assigned, added, apart)

    def _balanced(
        self, balance: Balance, weights: Floats, means: Sequence[_Parts]
    ) -> Iterator[tuple[Regression, Regression]]:
        """The same, with weights that balance the guard's columns."""
        for k, weight in enumerate(weights):
            fit, *local = (
                balance.effect(_TREATMENT, weight, errors[k], None if gains is None else gains[k])
                for errors, gains in means
            )
            everyone = replace(fit, coef=1 / fit.units, residual=0 * weight, extra=0.0)
            share = local[0] if local else everyone
            _require_compliers(share.params.item())
            yield ratio(fit, share), share

    def _predict(self, sample: Resample, equation: Equation, arm: Flags | None) -> OutOfFold:
        """The outcome by least squares, and the treatment or instrument by a logit."""
        design = sample.design
        if equation.target != OUTCOME:
            y, offset = design.given(equation.target), np.zeros(design.n)
            design = LikelihoodDesign.of(design, Outcome(family=BINOMIAL, y=y, offset=offset))
        return self.cross_fitting.predict(Resample(design, sample.counts), [equation], arm)

    def _clipped(self, propensity: Floats, assigned: Floats) -> Floats:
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


def _parts(a: Floats, g0: OutOfFold, g1: OutOfFold | None = None) -> _Parts:
    """The parts of a variable v's score, gains + weight errors, given its means g0 and g1 by arm.

    On average:     g1 - g0 + weight (v - g_a)
    On the treated: weight (v - g0), which needs no g1
    """
    without = g0.errors()
    if g1 is None:
        return without, None
    within = g1.errors()
    return np.where(a > 0, within, without), without - within


def _require_chances(propensity: Floats) -> None:
    if propensity.min() < -_ZERO or propensity.max() > 1 + _ZERO:
        raise DataError(
            "A propensity score is outside [0, 1]: its learner must be a classifier, with "
            "predict_proba."
        )


def _require_compliers(share: float) -> None:
    if not abs(share) > _ZERO:
        raise DataError("There are no compliers: the instrument does not move the treatment.")
