"""What follows each date, and the bias that later shocks give a projection.

Net of persistent controls, or of its unit's mean, a shock is negatively correlated with the shocks
that follow it. An estimate at horizon h then holds, for each j, the effect at h - j times the slope
of the shock j periods later on this one (Herbst and Johannsen, 2024). Taking that multiple of the
outcome at h - j away removes the bias, and leaves the correction's own noise in the residual.
"""

from functools import cached_property
from typing import Self

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.dependence import Serial, group_sums
from econshrink.core.design.design import Design
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.core.inference.regression import Regression


@record
class Paths:
    """What follows each row of the full sample. NaN is unknown, and -1 is no row."""

    values: Floats  # by horizon, series and row: the outcome, and the treatment if it is summed
    states: Floats  # each state's weight in each row
    later: Ints  # by horizon and row: the unit's row then
    periods: Ints
    first: int  # the first horizon to estimate: 1 if the impact is fixed by construction

    @cached_property
    def panel(self) -> bool:
        return len(np.unique(self.periods)) < len(self.periods)

    def known(self, horizon: int) -> Flags:
        return np.asarray(~np.isnan(self.values[horizon]).any(axis=0))


@record
class Correction:
    """The bias in those slopes has two parts.

    The guard's controls were chosen for fitting the shock's noise, so their part is measured: it is
    how far they change the slopes. That of the other controls is computed. Any slope that the shock
    really has is left alone, as it is part of the response.
    """

    paths: Paths
    surprises: Floats  # each state's shock net of those other controls, and then zero for no row
    expected: Floats  # the computed part, for each later period

    @classmethod
    def of(cls, paths: Paths, sample: Resample, shocks: Ints, controls: Flags) -> Self:
        """Given the full sample, and the controls without the guard's."""
        design, span = sample.design, sample.span(np.flatnonzero(controls))
        left = design.scale[shocks, None] * span.net(design.values[shocks])
        basis, total = np.vstack([design.basis, span.basis]), left.sum(axis=0)
        expected = [_expected(design, basis, total, paths.periods, to) for to in paths.later[1:]]
        surprises = np.pad(left / np.sqrt(design.weights), ((0, 0), (0, 1)))
        return cls(paths=paths, surprises=surprises, expected=np.array(expected))

    def leakage(self, design: Design, shocks: Floats, earlier: Floats) -> Floats:
        """The part of each series that credits the shock with the effects of later ones.

        `shocks` are net of all controls, as are the corrected series of the `earlier` horizons.
        """
        places, root, horizon = design.origin[0], np.sqrt(design.weights), len(earlier)
        later = self.surprises.sum(axis=0)[self.paths.later[1 : horizon + 1, places]] * root
        guarded, plain = (
            np.linalg.lstsq(each @ each.T, each @ later.T)[0]
            for each in (shocks, self.surprises[:, places] * root)
        )
        slopes = guarded - plain + self.expected[:horizon] * len(self.paths.periods) / design.n
        by_row = slopes.T @ self.paths.states[:, places]
        return np.asarray(np.einsum("ji,jsi->si", by_row, earlier[::-1]))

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


def _expected(design: Design, basis: Floats, shock: Floats, periods: Ints, later: Ints) -> float:
    """The mean slope: minus the trace of the controls' projection times the lead.

    Rows of one period may share their shocks, so those are added up first.
    """
    if not len(now := np.flatnonzero(later >= 0)):
        return 0.0
    then = later[now]
    first, second = (
        group_sums(basis[:, rows] * shock[then], periods[then]) for rows in (now, then)
    )
    ways = design.effects.codes if design.effects else ()
    by_effects = (shock[then] ** 2 @ ((w[now] == w[then]) / np.bincount(w)[w[now]]) for w in ways)
    return -float((np.sum(first * second) + max(by_effects, default=0.0)) / (shock @ shock))
