"""Instrumental variables after selection: a class for each choice of what is selected among.

The first is the default. `stages.py` has the steps that they share.
"""

from collections.abc import Sequence

import numpy as np

from econshrink.arrays import TINY, record
from econshrink.core.design.rank import independent_mixes
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate
from econshrink.core.lasso.equation import Selection

from .stages import InstrumentalVariables


@record
class BothSelected(InstrumentalVariables):
    """Many instruments and many controls (Chernozhukov, Hansen and Spindler, 2015)."""

    def estimate(self, sample: Resample) -> Estimate:
        design, y, d = sample.design, self.targets[:1], self.targets[1:]
        # 1. Predict each treatment from the instruments and the controls.
        first = self.first_stage(sample)
        predicted = self.fitted(first)
        # 2. Fit the outcome, and that prediction, on the controls.
        other = design.replaced(d, predicted * design.scale[d, None])
        second = self.on_controls(Resample(other), y, d)
        units = other.scale[self.targets] / design.scale[self.targets].clip(TINY)
        explained = self.fitted(second) * units[:, None]
        # 3. What is left of the prediction instruments what is left of the treatment.
        left, z = design.values[self.targets] - explained, predicted - explained[1:]
        renamed = [fit.outline(name=f"predicted {fit.name}") for fit in second[1:]]
        return self.two_stages(sample, [second[0], *first, *renamed], z, left)


@record
class InstrumentsSelected(InstrumentalVariables):
    """Many instruments (Belloni, Chen, Chernozhukov and Hansen, 2012)."""

    def estimate(self, sample: Resample) -> Estimate:
        first = self.first_stage(sample)  # its prediction estimates the optimal instrument
        return self.two_stages(sample, first, self.fitted(first))


@record
class ControlsSelected(InstrumentalVariables):
    """Many controls: clear the outcome, the treatments and every instrument of them."""

    def estimate(self, sample: Resample) -> Estimate:
        instruments = np.flatnonzero(self.in_use(sample, [])[1])
        fits = self.on_controls(sample, self.targets, instruments)
        left = sample.design.values[np.r_[self.targets, instruments]] - self.fitted(fits)
        # A full set of dummies adds up to nothing, but their residuals to a fit of the controls.
        z = independent_mixes(sample.design.values[instruments], sample.design.n)
        z = z @ left[len(self.targets) :]
        return self.two_stages(sample, fits, z, left[: len(self.targets)])


@record
class Union(InstrumentalVariables):
    """Two-stage least squares with every column that a lasso selected, as in Stata's pdslasso."""

    def estimate(self, sample: Resample) -> Estimate:
        fits: Sequence[Selection] = self.first_stage(sample) if self.select_instruments else []
        instruments = np.flatnonzero(self.in_use(sample, fits)[1])
        if self.select_controls:
            cleared = instruments[:0] if self.select_instruments else instruments
            second = self.on_controls(sample, self.targets, cleared)
            fits = [*(f.outline(name=f"first stage of {f.name}") for f in fits), *second]
        return self.two_stages(sample, fits, sample.design.values[instruments])
