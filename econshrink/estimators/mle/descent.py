"""Descends an objective.

Each step solves a quadratic model, plus the penalty's kinks, with the lasso's own solver. The
model's curvature starts as the Hessian or the scores' outer product, and is updated by BFGS.
"""

import numpy as np

from econshrink.arrays import TINY, Floats, record
from econshrink.core.lasso.problems import solve_quadratic

from .failure import NoMinimum
from .objective import LAST_DIGITS, Objective
from .slopes import STEP, slopes

_HUGE, FAR = 1e100, 230.0  # as good as infinite, though its square is finite; and its logarithm
LEAST_CURVATURE = 1e-14  # relative; a floor near rounding error, for what may be zero or negative

# Gains are squared lengths of a move, in standard errors.
_SOLVED, _NEARLY_SOLVED = 1e-13, 1e-8  # the second will do once no move lowers the objective
_FAR_GAIN = 10  # per parameter; past it, the curvature learnt will not hold at the minimum (tuned)
_TERM_ERROR, _NOISE_MARGIN = 1e-15, 10  # a loss's relative rounding error; a rise of so many passes
_MOST_MOVES, _MOVES_PER_PARAMETER = 500, 20  # a backstop; BFGS learns one direction in a move
# The line search wants Armijo's customary share of the gain. The rest are tuned: it shortens a move
# by a factor, so many times, and has stalled if the share left is less than the last.
_ARMIJO, _SHORTEN, _MOST_SHORTENINGS, _STALLED_SHARE = 1e-4, 3, 40, 1e-8

_POWELL = 0.2  # the customary least share of the believed curvature that an update keeps
_LEAST_DISTANCE = 1e-10  # from zero, in standard errors; a power's parabola is infinite there


@record
class Point:
    """Where a search stands, and what it knows of the curvature there."""

    x: Floats
    steps: Floats | None = None
    curvature: Floats | None = None
    outer: Floats | None = None  # of the observations' scores, once solved
    exact: bool = False  # whether the likelihood's own derivatives found it, and hold there


def descend(objective: Objective, start: Point) -> tuple[Point, bool]:
    x, steps, curvature, weights = start.x, start.steps, start.curvature, objective.weights
    previous, fresh, terms = None, False, objective.terms(x)
    for _ in range(_MOST_MOVES + _MOVES_PER_PARAMETER * len(x)):
        here = slopes(objective, x, steps, curvature)
        gradient, steps = here.gradient, here.steps
        if curvature is None:
            curvature, fresh = here.curvature(), True
        elif previous is not None:
            curvature, fresh = _bfgs(curvature, x - previous[0], gradient - previous[1]), False
        # This damping keeps a logarithm's move near one, and vanishes at the minimum.
        pull = np.maximum(np.abs(gradient) - objective.rough, 0) * objective.positive
        move, gain = _propose(objective, x, gradient, curvature + np.diag(pull))
        noise = _TERM_ERROR * np.sqrt(weights @ terms**2)
        if (excess := gain - (noise / STEP) ** 2) <= _SOLVED:
            # A loss that is no true likelihood, such as squares in tiny units, has smaller errors.
            dispersion = np.median(here.outer.diagonal() / curvature.diagonal())
            if excess <= _SOLVED * max(dispersion, LEAST_CURVATURE):
                return Point(x=x + move, steps=steps, curvature=curvature, outer=here.outer), True
        share = min(1.0, 1 / np.abs(move[objective.positive]).max(initial=TINY))
        for _ in range(_MOST_SHORTENINGS):
            allowed = _NOISE_MARGIN * noise - _ARMIJO * share * gain
            there = objective.terms(trial := x + share * move)
            if objective.rise(trial, x, terms, there) <= allowed:
                previous, x, terms = (x, gradient), trial, there
                break
            share /= _SHORTEN
        if previous is None or previous[1] is not gradient or share < _STALLED_SHARE:
            if fresh or gain < _NEARLY_SOLVED:
                point = Point(x=x, steps=steps, curvature=curvature, outer=here.outer)
                return point, gain < _NEARLY_SOLVED
            curvature = previous = None
        elif gain > _FAR_GAIN * len(x):
            curvature = previous = None
        if np.abs(x[objective.positive]).max(initial=0) > FAR or np.abs(x).max() > _HUGE:
            break
    return Point(x=x, steps=steps, curvature=curvature), False


def _bfgs(curvature: Floats, move: Floats, change: Floats) -> Floats:
    """Powell's damping keeps the matrix positive definite."""
    expected = curvature @ move
    believed, seen = move @ expected, move @ change
    if not believed > 0:
        return curvature
    if seen < _POWELL * believed:
        change = expected + (change - expected) * (1 - _POWELL) * believed / (believed - seen)
    learnt = np.outer(change, change) / (move @ change) - np.outer(expected, expected) / believed
    return np.asarray(curvature + learnt)


def _propose(
    objective: Objective, x: Floats, gradient: Floats, curvature: Floats
) -> tuple[Floats, float]:
    """Return the move that minimizes the local model, and its squared length in that model."""
    power, rough, kinks = objective.penalty.power, objective.rough, np.zeros(len(x))
    if power <= 1:  # the tangent lies above a concave power
        kinks = np.where(rough > 0, np.minimum(power * rough * np.abs(x) ** (power - 1), _HUGE), 0)
    elif rough.any():  # and a parabola above a power below two
        least = _LEAST_DISTANCE / np.sqrt(curvature.diagonal())
        distance = np.where(x != 0, np.maximum(np.abs(x), least), 1 / _LEAST_DISTANCE * least)
        bend = power * rough * distance ** (power - 2)
        gradient, curvature = gradient + bend * x, curvature + np.diag(bend)
    size = np.sqrt(curvature.diagonal())
    gram = curvature / size / size[:, None] + LAST_DIGITS * np.eye(len(x))
    if not np.isfinite(gram).all():
        raise NoMinimum("stalled")
    if kinks.any():
        best = solve_quadratic(gram, gram @ (x * size) - gradient / size, kinks / size, x * size)
        if best is None:
            raise NoMinimum("stalled")
        move = best / size - x
    else:
        move = -np.linalg.solve(gram, gradient / size) / size
    return move, float(move @ curvature @ move)
