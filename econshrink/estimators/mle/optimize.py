"""Finds an objective's minimum, and checks that it is one."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from econshrink.arrays import Flags, Floats, Ints

from .descent import FAR, STEP, NoMinimum, Point, descend, slopes
from .objective import Objective


def minimize(objective: Objective, start: Point) -> Point:
    """Return the minimum.

    A penalty that may not be convex gets more starts. A search that runs off to a boundary gets
    another, with those parameters put back. The lowest end decides, even if it is a failure.
    """
    with np.errstate(all="ignore"):
        starts, ends = [start], list[tuple[Floats, Point | NoMinimum]]()
        if objective.lam and not objective.penalty.convex:
            light = replace(objective.penalty, power=max(objective.penalty.power, 1.0))
            with suppress(NoMinimum):
                loose = descend(replace(objective, penalty=light).at(objective.lam * 1e-3), start)
                starts.append(Point(loose[0].x))
            starts += [Point(start.x * (objective.rough == 0))] * objective.penalty.selects
        for each in starts:
            ends.append(_attempt(objective, each))
            x, end = ends[-1]
            if isinstance(end, NoMinimum) and objective.positive.any() and len(starts) < 4:
                lost = objective.positive & (np.abs(x - start.x) > 5)
                lost[end.parameters] |= objective.positive[end.parameters]
                if lost.any():  # alternately as they began, and somewhat smaller
                    starts.append(Point(np.where(lost, start.x - len(starts) % 2 * 2, x)))
        terms = objective.terms(start.x)
        heights = [
            objective.rise(x, start.x, terms) + 1e-6 * isinstance(end, NoMinimum) for x, end in ends
        ]
    best = ends[int(np.argmin(heights))][1]
    if isinstance(best, NoMinimum):
        raise best
    return best


def _attempt(objective: Objective, start: Point) -> tuple[Floats, Point | NoMinimum]:
    """Return where one search ended, and the minimum there or why it is none."""
    point = start
    try:
        for _ in range(20):  # a poor start's losses are far larger than the minimum's
            scaled = replace(objective, unit=_unit(objective, point.x))
            point, solved = descend(scaled, _times(point, 1 / scaled.unit))
            if _unit(objective, point.x) > scaled.unit / 10:
                break
            point = Point(point.x)
        _check_boundaries(scaled, point.x)
        doubtful = not solved or _in_doubt(scaled, point)
        if solved and doubtful:
            point, solved = descend(scaled, _measured(scaled, point))
        if objective.penalty.foreign and objective.lam:
            _check_far(scaled, point)
            _check_smooth(scaled, point)
        if doubtful:
            _check_directions(scaled, point, start.x, solved)
        if not solved:
            runaway = np.flatnonzero(objective.positive & (point.x > start.x + 9))
            raise NoMinimum("unbounded" if len(runaway) else "stalled", runaway)
        return point.x, _times(point, scaled.unit)
    except NoMinimum as failure:
        return point.x, failure


def measured(objective: Objective, point: Point) -> Point:
    """The same minimum, with the curvature that standard errors need."""
    scaled = replace(objective, unit=_unit(objective, point.x))
    return _times(_measured(scaled, _times(point, 1 / scaled.unit)), scaled.unit)


def _in_doubt(objective: Objective, point: Point) -> bool:
    """False if the accumulated curvature agrees with the scores', and with the objective itself."""
    assert point.scores is not None
    axes, terms = _axes(objective, point), objective.terms(point.x)
    if not len(axes):
        return False
    along = axes @ point.scores[:, :-1]
    if np.linalg.eigvalsh(along * objective.weights[:-1] @ along.T)[0] < 0.02:
        return True
    rises = [
        objective.rise(point.x + sign * axis, point.x, terms) for axis in axes for sign in (-1, 1)
    ]
    return not min(rises) > 0.1 or np.abs(axes[:, objective.positive]).max(initial=0.0) > 1


def _times(point: Point, factor: float) -> Point:
    return point if point.curvature is None else replace(point, curvature=point.curvature * factor)


def _unit(objective: Objective, x: Floats) -> float:
    """One, unless the losses vary far more than a log-likelihood's do."""
    spread = float(objective.terms(x)[:-1].std())
    return spread if 100 < spread < np.inf else 1.0


def conditioned(objective: Objective, theta: Floats) -> Objective:
    """Rotate unpenalized parameters whose scores are nearly collinear, as a year's powers are."""
    free = np.flatnonzero(~objective.positive)
    if objective.lam or not 1 < len(free) < len(objective.counts):
        return objective
    with np.errstate(all="ignore"), suppress(NoMinimum):
        scores = slopes(objective, objective.x(theta), None)[0][free]
        size = np.maximum(np.linalg.norm(scores, axis=1), 1e-150)
        vectors, values, _ = np.linalg.svd(scores / size[:, None], full_matrices=False)
        if 1e-8 < values[-1] < 1e-3:
            mix = np.eye(len(theta))
            mix[np.ix_(free, free)] = vectors / values / size[:, None]
            return replace(objective, mix=mix)
    return objective


def _check_smooth(objective: Objective, point: Point) -> None:
    """At a kink that is not accounted for, second differences fall only as fast as their step."""
    assert point.steps is not None
    middle = objective.terms(point.x)[-1]
    for move in np.diag(point.steps):
        wide, narrow = (
            abs(sum(objective.terms(point.x + s * h * move)[-1] - middle for s in (-1, 1)))
            for h in (1, 0.1)
        )
        if narrow > max(0.05 * wide, 1e-9 + 1e-13 * abs(middle)):
            raise NoMinimum("stalled")


def _moving(objective: Objective, x: Floats) -> Flags:
    """The parameters that no kink holds. Past a cusp, a lower mode may lie a step away."""
    if objective.penalty.power < 1:
        return np.asarray(objective.rough == 0)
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
    if (lost := (x[places] < -FAR) | down).any():
        raise NoMinimum("collapse", places[lost])
    if (lost := (x[places] > FAR) | up).any():
        raise NoMinimum("unbounded", places[lost])


def _check_directions(objective: Objective, point: Point, start: Floats, solved: bool) -> None:
    """One standard error from a minimum, the objective has risen by about one half."""
    if point.curvature is None:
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
    probes = [(x - FAR / 2 * ray, x - FAR * ray) for ray in rays if ray.any()]
    assert point.steps is not None
    for unit in units[~objective.positive] * point.steps / STEP:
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
