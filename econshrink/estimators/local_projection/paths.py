"""What follows each date, and the bias that later shocks give a projection.

Net of persistent controls, or of its unit's mean, a shock is negatively correlated with the shocks
that follow it. An estimate at horizon h then holds, for each j, the effect at h - j times the slope
of the shock j periods later on this one (Herbst and Johannsen, 2024). Taking that multiple of the
outcome at h - j away removes the bias, and leaves the correction's own noise in the residual.
"""

from typing import Self

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core.design.dependence import Serial, group_sums
from econshrink.core.design.design import Design
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.core.inference.regression import Regression

_SECOND = 2.0  # the second-order term, for a random walk, over the first times the slopes' sum
_STEEPEST = 1.8  # times the full sample's slopes; under two, the recursion stays stable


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
    slopes: Floats  # for each later period
    persistence: float  # the outcome's first autocorrelation, from zero to one
    free: int  # rows less controls, in the full sample

    @classmethod
    def of(cls, paths: Paths, sample: Resample, controls: Flags) -> Self:
        design, span = sample.design, sample.span(np.flatnonzero(controls))
        basis, free = np.vstack([design.basis, span.basis]), sample.free - len(span)
        traces = [_trace(design, basis, later) for later in paths.later[1:]]
        slopes, persistence = -np.array(traces) / max(free, 1), _persistence(design, paths)
        return cls(paths=paths, slopes=slopes, persistence=persistence, free=free)

    def leakage(self, rows: int, earlier: Floats) -> Floats:
        """The part of each series that credits the shock with the effects of later ones.

        `earlier` has the corrected series of the earlier horizons, net of the controls. The slopes
        are steeper as a horizon has fewer `rows`. The controls also bias a persistent outcome's own
        lags. That second-order term makes them steeper still, by a size found in simulations.
        """
        slopes, lost = self.slopes[: len(earlier)], len(self.paths.periods) - rows
        steeper = self.free / max(self.free - lost, 1)
        steeper *= 1 - _SECOND * self.persistence * slopes.sum()
        return np.tensordot(min(steeper, _STEEPEST) * slopes, earlier[::-1], 1)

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


def _persistence(design: Design, paths: Paths) -> float:
    y = np.nan_to_num(paths.values[0, :1] - np.nanmean(paths.values[0, 0]))
    if design.effects:
        design.effects.absorb(y, design.weights)
    later = paths.later[1] if len(paths.later) > 1 else paths.later[0]
    pairs = y[0, later >= 0], y[0, later[later >= 0]]
    return float(np.clip(pairs[0] @ pairs[1] / max(pairs[0] @ pairs[0], TINY), 0, 1))


def _trace(design: Design, basis: Floats, later: Ints) -> float:
    """That of the projection on the controls, times the shift to some later rows."""
    now = np.flatnonzero(later >= 0)
    then, ways = later[now], design.effects.codes if design.effects else ()
    by_effects = (np.sum((w[now] == w[then]) / np.bincount(w)[w[now]]) for w in ways)
    return float(np.vdot(basis[:, now], basis[:, then]) + max(by_effects, default=0.0))
