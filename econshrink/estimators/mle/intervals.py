"""Intervals from the curvature at the optimum, which hold no value that the prior rules out."""

from collections.abc import Callable
from functools import partial

import numpy as np

from econshrink.arrays import Floats

from .objective import Objective
from .penalties import LARGEST_LOG

_REACH = 8.0  # standard deviations, past which the edge of a support changes no digit
_HALVINGS = 40  # find that edge to 1e-11 of one


def intervals(
    objective: Objective, theta: Floats, errors: Floats, df: float, alpha: float
) -> Floats:
    """Equal tails of a t distribution around each estimate, truncated to the prior's support."""
    from scipy.special import stdtr, stdtrit

    def value(j: int, z: float) -> float:
        if not objective.positive[j]:
            return float(theta[j] + z * errors[j])
        return float(theta[j] * np.exp(min(z * errors[j] / theta[j], LARGEST_LOG)))

    def allowed(j: int, z: float) -> bool:
        moved = theta.copy()
        moved[j] = value(j, z)
        try:
            return bool(np.isfinite(objective.penalty(moved)))
        except ValueError, ArithmeticError:  # as math.log raises
            return False

    bounds = np.empty((len(theta), 2))
    for j in range(len(theta)):
        low, high = -np.inf, np.inf
        if objective.lam and objective.penalty.foreign:
            with np.errstate(all="ignore"):
                low, high = (_edge(partial(allowed, j), side) for side in (-_REACH, _REACH))
        below, above = stdtr(df, low), stdtr(df, -high)
        tail = (1 - below - above) * alpha / 2
        bounds[j] = value(j, stdtrit(df, below + tail)), value(j, -stdtrit(df, above + tail))
    return bounds


def _edge(allowed: Callable[[float], bool], outside: float) -> float:
    """The last allowed point on the way from zero to `outside`; infinite if that is allowed too."""
    if allowed(outside):
        return outside * np.inf
    inside = 0.0
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if allowed(middle) else (inside, middle)
    return inside
