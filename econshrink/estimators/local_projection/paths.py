"""What follows each date, and the bias that later shocks give a projection.

Net of persistent controls, or of its unit's mean, a shock is negatively correlated with the shocks
that follow it. An estimate at horizon h then holds, for each j, the effect at h - j times the slope
of the shock j periods later on this one (Herbst and Johannsen, 2024). Taking that multiple of the
outcome at h - j away removes the bias, and leaves the correction's own noise in the residual.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core.design.dependence import Serial, group_sums
from econshrink.core.design.design import Design
from econshrink.core.design.resample import CROWDED
from econshrink.core.inference.regression import Regression

_SECOND = 2.0  # the second-order term, for a random walk, over the first times the slopes' sum
_STEEPEST = 1.8  # times the first-order slopes; under two, the recursion stays stable


@record
class Paths:
    """What follows each row of the full sample. NaN is unknown, and -1 is no row."""

    values: Floats  # by horizon, series and row: the outcome, and the treatment if it is summed
    states: Floats  # each state's weight in each row
    later: Ints  # by horizon and row: the unit's row then
    periods: Ints
    first: int  # the first horizon to estimate: 1 if the impact is fixed by construction

    def known(self, horizon: int) -> Flags:
        return np.asarray(~np.isnan(self.values[horizon]).any(axis=0))


@record
class Correction:
    """The mean of those slopes, which follows from the controls alone.

    They are the autocorrelations that the controls leave in independent noise. So they vanish in a
    long sample, hold nothing that is real, and cannot make the recursion explode.
    """

    paths: Paths
    persistence: float  # the outcome's first autocorrelation, from zero to one
    known: Sequence[Floats] = ()  # each horizon's slopes in the full sample, for its resamples

    @classmethod
    def of(cls, paths: Paths, design: Design) -> Self:
        y = np.nan_to_num(paths.values[0, :1] - np.nanmean(paths.values[0, 0]))
        if design.effects:
            design.effects.absorb(y, design.weights)
        y, later = y[0] * np.sqrt(design.weights), paths.later[min(1, len(paths.later) - 1)]
        now, then = y[later >= 0], y[later[later >= 0]]
        return cls(paths=paths, persistence=float(np.clip(now @ then / (now @ now + TINY), 0, 1)))

    def slopes(self, design: Design, controls: Floats, horizon: int) -> Floats:
        """For 1 to `horizon` periods later, given that horizon's rows and its controls' basis.

        The controls also bias a persistent outcome's own lags. That second-order term makes the
        slopes steeper, by a size that was found in simulations.
        """
        if self.known:
            return self.known[horizon]
        places = np.full(len(self.paths.periods) + 1, -1)
        places[design.origin[0]] = np.arange(design.n)
        basis = (np.vstack([design.basis, controls]) * np.sqrt(design.weights)).T.copy()
        leads = places[self.paths.later[: horizon + 1, design.origin[0]]]
        taken, *traces = (_trace(design, basis, later) for later in leads)
        slopes = -np.array(traces) / max(design.n - taken, TINY)
        return np.asarray(slopes * min(1 - _SECOND * self.persistence * slopes.sum(), _STEEPEST))

    def inflation(self, fit: Regression, horizon: int) -> float:
        """A factor on the standard errors, for the slow movement that controls take from residuals.

        HC3 gives back what they would take from independent noise. At later horizons the noise is
        persistent, and persistent controls take more of it.
        """
        design, square = fit.source, float(fit.residual @ fit.residual)
        scores = np.vstack([design.basis, fit.bases[0]]) * fit.residual
        scores = group_sums(scores, self.paths.periods[design.origin[0]])
        serial = Serial(n=scores.shape[1], most=horizon, times=np.arange(scores.shape[1]))
        slow, plain = (
            min(float(each.sum()) / square, CROWDED)
            for each in (serial.variances(scores), scores**2)
        )
        return max((1 - plain) / (1 - slow), 1.0)


def _trace(design: Design, basis: Floats, later: Ints) -> float:
    """That of the weighted projection on the controls, times the shift to some later rows."""
    now, weights = np.flatnonzero(later >= 0), design.weights
    then, ways = later[now], design.effects.codes if design.effects else ()
    pairs = weights[now] * weights[then]
    by_effects = (pairs @ ((w[now] == w[then]) / np.bincount(w, weights)[w[now]]) for w in ways)
    return float(np.vdot(basis[now], basis[then]) + max(by_effects, default=0.0))
