"""Two-stage least squares, once the instruments and the controls are settled."""

from dataclasses import replace
from typing import Self

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.rank import net, span, squares
from econshrink.core.design.resample import Resample

from .regression import Regression, identified, regress_residuals
from .t_tests import Instrumented


def two_stages(
    sample: Resample,
    treatments: Ints,
    controls: Flags,
    basis: Floats,
    z: Floats,
    left: Floats | None = None,
) -> Regression | None:
    """None if z does not identify the effects. `basis` spans the controls.

    If lassos have removed those already, `left` is what they left of the outcome and treatments.
    """
    design, own = sample.design, left
    if own is None:
        own, z = net(design.values[np.r_[OUTCOME, treatments]], basis), net(z, basis)
    stage = np.vstack([own[0], own[1:] - net(own[1:], span(z, design.n))])
    if not identified(stage @ stage.T / design.n, np.ones(len(stage))):
        return None
    fit = regress_residuals(sample, treatments, stage, controls, controls, len(basis))
    fit = replace(fit, residual=own[0] - fit.coef @ own[1:], regressors=own[1:])
    if left is None:  # the controls are in the second stage, and have their leverage there
        fit = replace(fit, spans=(basis, *fit.spans), on_residuals=False, spent=0)
    return fit


@record
class JustIdentified(Instrumented):
    """Such a fit, with one instrument for each treatment."""

    @property
    def _unexplained(self) -> Floats:
        """The first stage's residuals."""
        fit = self.regressions[0]
        return net(fit.moved, fit.bases[-1])

    @property
    def partial_r2(self) -> Floats:
        return 1 - squares(self._unexplained) / squares(self.regressions[0].moved)

    def under(self, gaps: Floats) -> Self:
        fit = self.regressions[0]
        moved = replace(fit, residual=fit.residual + gaps / fit.units @ self._unexplained)
        return replace(self, regressions=[moved])
