"""Minimizes an objective without its derivatives, and checks that what it found is a minimum.

Each step solves a quadratic model, plus the penalty's kinks, with the lasso's own solver. The
model's curvature starts as the scores' outer product, and is updated by BFGS. Differences are taken
in steps of each parameter's own standard error, so no tolerance depends on units.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np

from ..engine.jit import Flags, Floats, Ints
from ..engine.path import COEF, L1, MOMENT, Tracer
from ..errors import ConvergenceError
from .objective import Objective

_STEP = 1e-3  # of a standard error
_SOLVED = 1e-13  # the squared length of a step, in standard errors
_FAR = 230.0  # in logs, a factor of 1e100

Kind = Literal["collapse", "unbounded", "flat", "stalled"]


class NoMinimum(ConvergenceError):
    """Says how the search failed, and in which parameters, for the model to name them."""

    def __init__(self, kind: Kind = "stalled", parameters: Ints | None = None) -> None:
        super().__init__(kind)
        self.kind, self.parameters = kind, np.empty(0, int) if parameters is None else parameters


@dataclass(frozen=True, eq=False)
class Point:
    """Where a search stands, and what it knows of the curvature there."""

    x: Floats
    steps: Floats | None = None
    curvature: Floats | None = None


def minimize(objective: Objective, start: Point, thorough: bool) -> Point:
    """Return the minimum. If `thorough`, its curvature is measured, not only accumulated."""
    with np.errstate(all="ignore"):
        for _ in range(20):  # a poor start's losses are far larger than the minimum's
            unit, curvature = _unit(objective, start.x), start.curvature
            scaled = replace(objective, unit=unit)
            point = replace(start, curvature=None if curvature is None else curvature / unit)
            if unit > 1:
                point = _descend(scaled, point)[0]
            if _unit(objective, point.x) > unit / 10:
                break
            start = Point(point.x)
        point = _minimize(scaled, point, start.x, thorough)
        assert point.curvature is not None
        return replace(point, curvature=point.curvature * unit)


def _unit(objective: Objective, x: Floats) -> float:
    """One, unless the losses vary far more than a log-likelihood's do."""
    spread = float(objective.terms(x)[:-1].std())
    return spread if 100 < spread < np.inf else 1.0


def _minimize(objective: Objective, start: Point, origin: Floats, thorough: bool) -> Point:
    if objective.penalty.power < 1 and objective.lam:  # a cusp would hold any start at zero
        convex = replace(objective, penalty=replace(objective.penalty, power=1.0))
        start = _descend(convex.at(convex.lam * 1e-3), start)[0]
    point, solved = _descend(objective, start)
    _check_boundaries(objective, point.x)
    if solved and thorough:  # the accumulated curvature may have stopped it early
        point, solved = _descend(objective, _measured(objective, point))
    _check_directions(objective, point, origin, solved)
    if not solved:
        runaway = np.flatnonzero(objective.positive & (point.x > origin + 9))
        raise NoMinimum("unbounded" if len(runaway) else "stalled", runaway)
    if objective.penalty.foreign and objective.lam:
        _check_far(objective, point)
    return _measured(objective, point) if thorough else point


def slopes(objective: Objective, x: Floats, steps: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Return each term's derivatives, the sum's second ones, and the steps that they took."""
    terms, weights = objective.terms(x), objective.weights
    steps = 1e-5 * np.where(x != 0, np.abs(x), 1.0) if steps is None else steps.copy()
    scores, bends = np.empty((len(x), len(terms))), np.empty(len(x))
    for j, unit in enumerate(np.eye(len(x))):
        limit = 1e-3 if objective.positive[j] else 1e30
        for _ in range(12):
            step = steps[j] = (x[j] + max(min(steps[j], limit), 1e-13 * abs(x[j]))) - x[j]
            up, down = objective.terms(x + step * unit), objective.terms(x - step * unit)
            scores[j], bend = (up - down) / (2 * step), weights @ (up + down - 2 * terms)
            size = np.sqrt(abs(bend) + step**2 * (weights[:-1] @ scores[j, :-1] ** 2))
            if not np.isfinite(size):
                limit = step / 30
            elif 0.1 < size / _STEP < 10 or (size < _STEP and step >= 0.99 * limit):
                break
            else:
                steps[j] *= min(max(_STEP / size, 1e-4), 1e4)
        if not np.isfinite(size):
            raise NoMinimum("collapse", np.array([j]))
        steps[j], bends[j] = step, bend / step**2
    return scores, bends, steps


def _descend(objective: Objective, start: Point) -> tuple[Point, bool]:
    x, steps, curvature, weights = start.x, start.steps, start.curvature, objective.weights
    previous, fresh = None, False
    for _ in range(500 + 20 * len(x)):
        scores, bends, steps = slopes(objective, x, steps)
        gradient, terms = scores @ weights, objective.terms(x)
        if curvature is None:
            curvature, fresh = _first_curvature(scores[:, :-1], weights[:-1], bends, steps), True
        elif previous is not None:
            curvature, fresh = _bfgs(curvature, x - previous[0], gradient - previous[1]), False
        # This damping keeps a logarithm's move near one, and vanishes at the minimum.
        pull = np.maximum(np.abs(gradient) - objective.rough, 0) * objective.positive
        move, gain = _propose(objective, x, gradient, curvature + np.diag(pull))
        noise = 1e-15 * np.sqrt(weights @ terms**2)
        # A loss that is no true likelihood, such as squares in tiny units, has smaller errors.
        dispersion = np.median(np.square(scores[:, :-1]) @ weights[:-1] / curvature.diagonal())
        if gain <= _SOLVED * np.clip(dispersion, 1e-14, 1) + (noise / _STEP) ** 2:
            return Point(x + move, steps, curvature), True
        share = min(1.0, 1 / np.abs(move[objective.positive]).max(initial=1e-300))
        for _ in range(40):
            if objective.rise(x + share * move, x, terms) <= 10 * noise - 1e-4 * share * gain:
                previous, x = (x, gradient), x + share * move
                break
            share /= 3
        if previous is None or previous[1] is not gradient or share < 1e-8:
            if fresh or gain < 1e-8:
                return Point(x, steps, curvature), gain < 1e-8
            curvature = previous = None
        elif gain > 10 * len(x):  # too far out for what was learnt to hold
            curvature = previous = None
        if np.abs(x[objective.positive]).max(initial=0) > _FAR or np.abs(x).max() > 1e100:
            break
    return Point(x, steps, curvature), False


def _first_curvature(scores: Floats, weights: Floats, bends: Floats, steps: Floats) -> Floats:
    """The scores' correlations, with the measured second derivatives on the diagonal."""
    scores = scores - (scores @ weights / weights.sum())[:, None]
    outer = (scores * weights) @ scores.T
    diagonal = np.maximum(np.abs(bends), 1e-8 * (_STEP / steps) ** 2)
    ratio = np.sqrt(diagonal / np.maximum(outer.diagonal(), 1e-300))
    curvature = outer * ratio * ratio[:, None] * (1 - 1e-4 if len(weights) > len(steps) else 0.5)
    np.fill_diagonal(curvature, diagonal)
    return np.asarray(curvature)


def _bfgs(curvature: Floats, move: Floats, change: Floats) -> Floats:
    """Powell's damping keeps the matrix positive definite."""
    expected = curvature @ move
    believed, seen = move @ expected, move @ change
    if not believed > 0:
        return curvature
    if seen < 0.2 * believed:
        change = expected + (change - expected) * 0.8 * believed / (believed - seen)
    learnt = np.outer(change, change) / (move @ change) - np.outer(expected, expected) / believed
    return np.asarray(curvature + learnt)


def _propose(
    objective: Objective, x: Floats, gradient: Floats, curvature: Floats
) -> tuple[Floats, float]:
    """Return the move that minimizes the local model, and its squared length in that model."""
    power, rough, kinks = objective.penalty.power, objective.rough, np.zeros(len(x))
    if power <= 1:  # the tangent lies above a concave power
        kinks = np.where(rough > 0, np.minimum(power * rough * np.abs(x) ** (power - 1), 1e100), 0)
    elif rough.any():  # and a parabola above a power below two
        least = 1e-10 / np.sqrt(curvature.diagonal())
        bend = (
            power
            * rough
            * np.where(x != 0, np.maximum(np.abs(x), least), 1e10 * least) ** (power - 2)
        )
        gradient, curvature = gradient + bend * x, curvature + np.diag(bend)
    size = np.sqrt(curvature.diagonal())
    gram = curvature / size / size[:, None] + 1e-13 * np.eye(len(x))
    if not np.isfinite(gram).all():
        raise NoMinimum("stalled")
    if kinks.any():
        tracer = Tracer(len(x), 1.0)
        slots = tracer.grow(len(x))
        tracer.gram[slots, slots], tracer.vectors[L1, slots] = gram, kinks / size
        tracer.vectors[COEF, slots] = x * size
        tracer.vectors[MOMENT, slots] = gram @ (x * size) - gradient / size
        solutions = tracer.run(np.ones(1), False, 0.0)[0]
        if not len(solutions):
            raise NoMinimum("stalled")
        move = solutions[0] / size - x
    else:
        move = -np.linalg.solve(gram, gradient / size) / size
    return move, float(move @ curvature @ move)


def _moving(objective: Objective, x: Floats) -> Flags:
    """The parameters that no kink holds."""
    return np.asarray((x != 0) | (objective.rough == 0) | (objective.penalty.power > 1))


def _axes(objective: Objective, point: Point) -> Floats:
    """The principal directions of the moving parameters, each one standard error long."""
    assert point.curvature is not None
    moving = _moving(objective, point.x)
    size = np.sqrt(point.curvature.diagonal()[moving])
    values, vectors = np.linalg.eigh(point.curvature[moving][:, moving] / size / size[:, None])
    axes = np.zeros((len(size), len(point.x)))
    axes[:, moving] = vectors.T / size / np.sqrt(np.maximum(values, 1e-14))[:, None]
    return axes


def _measured(objective: Objective, point: Point) -> Point:
    """Second differences along the principal directions, where they are well conditioned."""
    x, axes, terms = point.x, _axes(objective, point), objective.terms(point.x)
    axes *= np.minimum(0.01, 0.003 / np.abs(axes * objective.positive).max(axis=1, initial=1e-300))[
        :, None
    ]

    def bend(move: Floats) -> float:
        both = objective.terms(x + move) + objective.terms(x - move) - 2 * terms
        return float(objective.weights @ both)

    found = np.diag([bend(axis) for axis in axes]).reshape(len(axes), len(axes))
    for a, b in combinations(range(len(axes)), 2):
        found[a, b] = found[b, a] = (bend(axes[a] + axes[b]) - found[a, a] - found[b, b]) / 2
    if not np.isfinite(found).all():
        raise NoMinimum("collapse", _leading(point, axes[~np.isfinite(found).all(axis=1)][0]))
    assert point.curvature is not None
    moving, curvature = _moving(objective, x), np.diag(point.curvature.diagonal())
    values, vectors = np.linalg.eigh(found)
    for value, vector in zip(values[:1], vectors.T, strict=False):
        if value < -1e-7 and not objective.rough.any():
            raise NoMinimum("flat", _leading(point, vector @ axes))
    inverse = np.linalg.inv(axes[:, moving]) @ vectors
    curvature[np.ix_(moving, moving)] = inverse * np.maximum(np.abs(values), 1e-14) @ inverse.T
    return replace(point, curvature=curvature)


def _leading(point: Point, direction: Floats) -> Ints:
    """The parameters that make up most of a direction."""
    assert point.curvature is not None
    size = np.abs(direction) * np.sqrt(point.curvature.diagonal())
    return np.flatnonzero(size >= 0.2 * size.max())


def _check_boundaries(objective: Objective, x: Floats) -> None:
    """A positive parameter has collapsed if a thousandth of it does as well."""
    terms, units = objective.terms(x), 7 * np.eye(len(x))[objective.positive]
    down, up = (
        np.array([objective.rise(x + sign * unit, x, terms) < 1e-6 for unit in units], bool)
        for sign in (-1, 1)
    )
    places = np.flatnonzero(objective.positive)
    if (lost := (x[places] < -_FAR) | down).any():
        raise NoMinimum("collapse", places[lost])
    if (lost := (x[places] > _FAR) | up).any():
        raise NoMinimum("unbounded", places[lost])


def _check_directions(objective: Objective, point: Point, start: Floats, solved: bool) -> None:
    """One standard error from a minimum, the objective has risen by about one half."""
    if point.curvature is None or (objective.penalty.power < 1 and objective.rough.any()):
        return
    x, terms, axes = point.x, objective.terms(point.x), _axes(objective, point)
    travelled = (x - start) * _moving(objective, x)
    if (length := float(travelled @ point.curvature @ travelled) ** 0.5) > 0:
        axes = np.vstack([axes, travelled / (length if solved else min(length, 1))])
    # The scores show where the likelihood is flat, even if rounding has spoilt the curvature.
    scores = slopes(objective, x, point.steps)[0][:, :-1]
    outer = scores @ scores.T + 1e-16 * np.diag(point.curvature.diagonal())
    flat = _axes(objective, replace(point, curvature=outer))
    lengths = np.sqrt(np.abs(np.einsum("ij,jk,ik->i", flat, point.curvature, flat)))
    axes = np.vstack([axes, flat / np.minimum(lengths, 1)[:, None]])
    for axis in axes:
        # Far out, a likelihood's rounding errors can pass for a rise. So a logarithm moves by two
        # at most, and one that the data leave that free must still cost something.
        reach = np.abs(axis[objective.positive]).max(initial=0.0) / 2
        rises = [objective.rise(x + sign * axis / max(reach, 1), x, terms) for sign in (-1, 1)]
        if min(rises) < (1e-3 if reach > 1 else 1e-6):
            parameters = _leading(point, axis)
            far = np.abs(x - start)[parameters].min() > 5 and objective.positive[parameters].all()
            if max(np.abs(rises)) < 1e-6 and not far:
                raise NoMinimum("flat", parameters)
            shrinking = (objective.positive & (travelled < 0))[parameters].all()
            raise NoMinimum("collapse" if shrinking else "unbounded", parameters)


def _check_far(objective: Objective, point: Point) -> None:
    """A penalty that falls without bound can leave a local minimum that is no estimate.

    Look toward zero in each positive parameter, each pair and all of them, and far out in the rest.
    """
    x, terms, units = point.x, objective.terms(point.x), np.eye(len(point.x))
    positive = units[objective.positive]
    rays = [*positive, *(a + b for a, b in combinations(positive[:20], 2)), positive.sum(axis=0)]
    probes = [(x - _FAR / 2 * ray, x - _FAR * ray) for ray in rays if ray.any()]
    assert point.steps is not None
    for unit in units[~objective.positive] * point.steps / _STEP:
        probes += [(x + sign * 1e4 * unit, x + sign * 1e8 * unit) for sign in (-1, 1)]
    for near, far in probes:
        first, second = (objective.penalty(objective.theta(at)) for at in (near, far))
        if (
            second < first - 1e-3
            and objective.rise(far, x, terms) < objective.rise(near, x, terms) < np.inf
        ):
            parameters = np.flatnonzero(far != x)
            raise NoMinimum(
                "collapse" if objective.positive[parameters[0]] else "unbounded", parameters
            )
