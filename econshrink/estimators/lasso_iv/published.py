"""The published variants of lasso IV: one for each choice of what is selected among."""

from collections.abc import Sequence

import numpy as np

from econshrink.arrays import TINY
from econshrink.core.design.rank import independent_mixes
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate
from econshrink.core.lasso.equation import Selection

from .stages import PREDICTED, InstrumentalVariables


def published(steps: InstrumentalVariables, sample: Resample) -> Estimate:
    if steps.variant == "union" or not (steps.select_controls or steps.select_instruments):
        return _union(steps, sample)
    if steps.select_controls and steps.select_instruments:
        return _both(steps, sample)
    return (_controls if steps.select_controls else _instruments)(steps, sample)


def _both(steps: InstrumentalVariables, sample: Resample) -> Estimate:
    """Many instruments and many controls (Chernozhukov, Hansen and Spindler, 2015)."""
    design, y, d = sample.design, steps.targets[:1], steps.targets[1:]
    # 1. Predict each treatment from the instruments and the controls.
    first = steps.first_stage(sample)
    predicted = steps.fitted(first)
    # 2. Fit the outcome, and that prediction, on the controls.
    other = design.replaced(d, predicted * design.scale[d, None])
    second = steps.on_controls(Resample(other), y, d)
    units = other.scale[steps.targets] / design.scale[steps.targets].clip(TINY)
    explained = steps.fitted(second) * units[:, None]
    # 3. What is left of the prediction instruments what is left of the treatment.
    left, z = design.values[steps.targets] - explained, predicted - explained[1:]
    renamed = [fit.outline(name=f"{PREDICTED}{fit.name}") for fit in second[1:]]
    return steps.two_stages(sample, [second[0], *first, *renamed], z, left)


def _instruments(steps: InstrumentalVariables, sample: Resample) -> Estimate:
    """Many instruments (Belloni, Chen, Chernozhukov and Hansen, 2012)."""
    first = steps.first_stage(sample)  # its prediction estimates the optimal instrument
    return steps.two_stages(sample, first, steps.fitted(first))


def _controls(steps: InstrumentalVariables, sample: Resample) -> Estimate:
    """Many controls: clear the outcome, the treatments and every instrument of them."""
    instruments = np.flatnonzero(steps.in_use(sample, [])[1])
    fits = steps.on_controls(sample, steps.targets, instruments)
    left = sample.design.values[np.r_[steps.targets, instruments]] - steps.fitted(fits)
    # A full set of dummies adds up to nothing, but their residuals to a fit of the controls.
    z = independent_mixes(sample.design.values[instruments], sample.design.n)
    z = z @ left[len(steps.targets) :]
    return steps.two_stages(sample, fits, z, left[: len(steps.targets)])


def _union(steps: InstrumentalVariables, sample: Resample) -> Estimate:
    """Two-stage least squares with every column that a lasso selected, as in Stata's pdslasso."""
    fits: Sequence[Selection] = steps.first_stage(sample) if steps.select_instruments else []
    instruments = np.flatnonzero(steps.in_use(sample, fits)[1])
    if steps.select_controls:
        cleared = instruments[:0] if steps.select_instruments else instruments
        second = steps.on_controls(sample, steps.targets, cleared)
        fits = [*(f.outline(name=f"first stage of {f.name}") for f in fits), *second]
    return steps.two_stages(sample, fits, sample.design.values[instruments])
