"""Descends an objective without its derivatives.

Each step solves a quadratic model, plus the penalty's kinks, with the lasso's own solver. The
model's curvature starts as the scores' outer product, and is updated by BFGS. Differences are taken
in steps of each parameter's own standard error, so no tolerance depends on units.
"""

from typing import Literal

import numpy as np

from econshrink.arrays import TINY, Floats, Ints, record
from econshrink.core.lasso.problems import solve_quadratic
from econshrink.errors import ConvergenceError

from .objective import LAST_DIGITS, Objective

STEP = 1e-3  # of a standard error: short enough to be local, long enough to outweigh rounding
_HUGE, FAR = 1e100, 230.0  # as good as infinite, though its square is finite; and its logarithm
LEAST_CURVATURE = 1e-14  # relative; a floor near rounding error, for what may be zero or negative

# The search for a difference's step (all tuned). It starts at a share of the parameter, and is
# rescaled by a bounded factor until it is near STEP. It backs away where the loss is undefined.
_FIRST_STEP, _MOST_RESCALING, _NEAR, _BACK_AWAY, _STEP_TRIALS = 1e-5, 1e4, 10, 30, 12
_LONGEST_LOG_STEP, _LONGEST_STEP = 1e-3, 1e30  # for a parameter that the loss hardly depends on
_AT_LIMIT = 0.99  # a step is rounded to fit its parameter, so it may fall just short of its limit

# Gains are squared lengths of a move, in standard errors.
_SOLVED, _NEARLY_SOLVED = 1e-13, 1e-8  # the second will do once no move lowers the objective
_FAR_GAIN = 10  # per parameter; past it, the curvature learnt will not hold at the minimum (tuned)
_TERM_ERROR, _NOISE_MARGIN = 1e-15, 10  # a loss's relative rounding error; a rise of so many passes
_MOST_MOVES, _MOVES_PER_PARAMETER = 500, 20  # a backstop; BFGS learns one direction in a move
# The line search wants Armijo's customary share of the gain. The rest are tuned: it shortens a move
# by a factor, so many times, and has stalled if the share left is less than the last.
_ARMIJO, _SHORTEN, _MOST_SHORTENINGS, _STALLED_SHARE = 1e-4, 3, 40, 1e-8

_LEAST_BEND = 1e-8  # a first curvature's floor, relative to what the step's length implies (tuned)
_SHRINKAGE = 1e-4  # of the scores' correlations, which keeps them invertible
_POWELL = 0.2  # the customary least share of the believed curvature that an update keeps
_LEAST_DISTANCE = 1e-10  # from zero, in standard errors; a power's parabola is infinite there

Kind = Literal["collapse", "unbounded", "flat", "stalled"]
_REASONS = {
    "collapse": "a parameter collapsed to its boundary",
    "unbounded": "the objective had no minimum",
    "flat": "a parameter was not identified",
    "stalled": "the search did not converge",
}


class NoMinimum(ConvergenceError):
    """Says how the search failed, and in which parameters, for the model to name them."""

    def __init__(self, kind: Kind = "stalled", parameters: Ints | None = None) -> None:
        super().__init__(kind)
        self.kind, self.parameters = kind, np.empty(0, int) if parameters is None else parameters
        self.reason = _REASONS[kind]


@record
class Point:
    """Where a search stands, and what it knows of the curvature there."""

    x: Floats
    steps: Floats | None = None
    curvature: Floats | None = None
    scores: Floats | None = None  # each term's derivatives, once solved


def slopes(objective: Objective, x: Floats, steps: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Return each term's derivatives, the sum's second ones, and the steps that they took."""
    terms, weights = objective.terms(x), objective.weights
    steps = _FIRST_STEP * np.where(x != 0, np.abs(x), 1.0) if steps is None else steps.copy()
    scores, bends = np.empty((len(x), len(terms))), np.empty(len(x))
    for j, unit in enumerate(np.eye(len(x))):
        limit = _LONGEST_LOG_STEP if objective.positive[j] else _LONGEST_STEP
        for _ in range(_STEP_TRIALS):
            step = steps[j] = (x[j] + max(min(steps[j], limit), LAST_DIGITS * abs(x[j]))) - x[j]
            up, down = objective.terms(x + step * unit), objective.terms(x - step * unit)
            scores[j], bend = (up - down) / (2 * step), weights @ (up + down - 2 * terms)
            size = np.sqrt(abs(bend) + step**2 * (weights[:-1] @ scores[j, :-1] ** 2))
            if not np.isfinite(size):
                limit = step / _BACK_AWAY
            elif 1 / _NEAR < size / STEP < _NEAR or (size < STEP and step >= _AT_LIMIT * limit):
                break
            else:
                steps[j] *= min(max(STEP / size, 1 / _MOST_RESCALING), _MOST_RESCALING)
        if not np.isfinite(size):
            raise NoMinimum("collapse", np.array([j]))
        steps[j], bends[j] = step, bend / step**2
    return scores, bends, steps


def descend(objective: Objective, start: Point) -> tuple[Point, bool]:
    x, steps, curvature, weights = start.x, start.steps, start.curvature, objective.weights
    previous, fresh = None, False
    for _ in range(_MOST_MOVES + _MOVES_PER_PARAMETER * len(x)):
        scores, bends, steps = slopes(objective, x, steps)
        gradient, terms = scores @ weights, objective.terms(x)
        if curvature is None:
            curvature, fresh = _first_curvature(scores[:, :-1], weights[:-1], bends, steps), True
        elif previous is not None:
            curvature, fresh = _bfgs(curvature, x - previous[0], gradient - previous[1]), False
        # This damping keeps a logarithm's move near one, and vanishes at the minimum.
        pull = np.maximum(np.abs(gradient) - objective.rough, 0) * objective.positive
        move, gain = _propose(objective, x, gradient, curvature + np.diag(pull))
        noise = _TERM_ERROR * np.sqrt(weights @ terms**2)
        # A loss that is no true likelihood, such as squares in tiny units, has smaller errors.
        dispersion = np.median(np.square(scores[:, :-1]) @ weights[:-1] / curvature.diagonal())
        if gain <= _SOLVED * np.clip(dispersion, LEAST_CURVATURE, 1) + (noise / STEP) ** 2:
            return Point(x=x + move, steps=steps, curvature=curvature, scores=scores), True
        share = min(1.0, 1 / np.abs(move[objective.positive]).max(initial=TINY))
        for _ in range(_MOST_SHORTENINGS):
            allowed = _NOISE_MARGIN * noise - _ARMIJO * share * gain
            if objective.rise(x + share * move, x, terms) <= allowed:
                previous, x = (x, gradient), x + share * move
                break
            share /= _SHORTEN
        if previous is None or previous[1] is not gradient or share < _STALLED_SHARE:
            if fresh or gain < _NEARLY_SOLVED:
                point = Point(x=x, steps=steps, curvature=curvature, scores=scores)
                return point, gain < _NEARLY_SOLVED
            curvature = previous = None
        elif gain > _FAR_GAIN * len(x):
            curvature = previous = None
        if np.abs(x[objective.positive]).max(initial=0) > FAR or np.abs(x).max() > _HUGE:
            break
    return Point(x=x, steps=steps, curvature=curvature), False


def _first_curvature(scores: Floats, weights: Floats, bends: Floats, steps: Floats) -> Floats:
    """The scores' correlations, with the measured second derivatives on the diagonal."""
    scores = scores - (scores @ weights / weights.sum())[:, None]
    outer = (scores * weights) @ scores.T
    diagonal = np.maximum(np.abs(bends), _LEAST_BEND * (STEP / steps) ** 2)
    ratio = np.sqrt(diagonal / np.maximum(outer.diagonal(), TINY))
    kept = 1 - _SHRINKAGE if len(weights) > len(steps) else 0.5  # too few rows make them singular
    curvature = outer * ratio * ratio[:, None] * kept
    np.fill_diagonal(curvature, diagonal)
    return np.asarray(curvature)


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
