"""Average effects by cross-fitted, doubly robust scores (Chernozhukov and others, 2018, 5)."""

from dataclasses import dataclass, replace

import numpy as np

from econshrink.arrays import Flags, Floats
from econshrink.core.design.design import Design
from econshrink.core.design.families import Outcome
from econshrink.core.design.resample import Resample
from econshrink.core.inference.bootstrap import Estimates, Pipeline
from econshrink.core.inference.cross_fitting import CrossFit
from econshrink.core.inference.regression import Regression
from econshrink.core.inference.scores import ratio_of_means
from econshrink.errors import DataError


@dataclass(frozen=True, eq=False)
class Scored:
    """Each split's estimate, and what stands behind it."""

    fits: list[Regression]
    compliers: list[Regression]  # the denominators
    propensity: Floats  # by split and row, before clipping
    chosen: Flags  # by equation and column


@dataclass(frozen=True, eq=False)
class AverageEffect(Pipeline):
    """The assignment's effect on the outcome, over its effect on the treatment.

    The equations are the outcome's, the treatment's and, if there is one, the instrument's. The
    last of them is the assignment, so without an instrument the denominator is known.
    """

    learners: CrossFit
    given: Floats  # those variables as given, by row of the full sample
    on_treated: bool
    bounds: tuple[float, float]  # to which propensities are clipped

    def fit(self, resample: Resample, n_jobs: int | None) -> Scored:
        design, last = resample.design, len(self.given) - 1
        given, chosen = (
            self.given[:, design.origin[0]],
            np.zeros(self.learners.lassos.weights.shape, bool),
        )
        assigned = given[last]

        def predict(e: int, arm: int | None) -> Floats:
            """Out-of-fold means, by split."""
            outcome = Outcome(True, given[e], np.zeros(design.n)) if e else None
            own = Resample(replace(design, outcome=outcome), resample.counts)
            rows = None if arm is None else assigned == arm
            residuals, picked = self.learners.only(e).residuals(own, n_jobs, rows)
            chosen[e] |= picked[0]
            return np.asarray(
                given[e] - residuals[:, 0] * design.scale[e] / np.sqrt(design.weights)
            )

        propensity = predict(last, None)
        if propensity.min() < -1e-9 or propensity.max() > 1 + 1e-9:
            raise DataError(
                "A propensity score is outside [0, 1]: its learner must be a classifier, with "
                "predict_proba."
            )
        m = np.clip(propensity, *self.bounds)
        if (np.abs(assigned - m) > 1 - 1e-12).any():
            raise DataError("A propensity score of 0 or 1 gives an infinite weight: raise `trim`.")
        treated_weight = assigned / np.where(assigned > 0, m, 1.0)
        control_weight = (1 - assigned) / np.where(assigned > 0, 1.0, 1 - m)

        def score(e: int) -> Floats:
            if e == last:
                return np.broadcast_to(assigned if self.on_treated else 1.0, m.shape)
            without = given[e] - predict(e, 0)
            if self.on_treated:
                return np.asarray((assigned - m * control_weight) * without)
            within = given[e] - predict(e, 1)
            return np.asarray((treated_weight - 1) * within - (control_weight - 1) * without)

        top, bottom, times = score(0), score(1), resample.times
        if not (np.abs(bottom @ (design.weights * times)) > 1e-9 * design.n).all():
            raise DataError("There are no compliers: the instrument does not move the treatment.")
        base = assigned if self.on_treated else np.ones(design.n)
        return Scored(
            [ratio_of_means(design, 1, *pair, times) for pair in zip(top, bottom, strict=True)],
            [ratio_of_means(design, 1, each, base, times) for each in bottom],
            propensity,
            chosen,
        )

    def size(self, design: Design) -> int:
        return 1

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        found = self.fit(Resample(design, counts), 1)
        params = np.median([fit.coef * fit.units for fit in found.fits], axis=0)
        return Estimates(params[None], found.chosen.max(axis=0)[None], [""])
