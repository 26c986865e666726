"""Finds an objective's minimum, and checks that it is one."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints

from .descent import FAR, LEAST_CURVATURE, Point, descend
from .failure import NoMinimum
from .objective import LAST_DIGITS, Objective
from .slopes import STEP, agrees, slopes

# These are tuning choices, except where a comment derives one. Rises are in log-likelihood, where
# a move of one standard error from a minimum costs one half.
_NO_RISE, _SLIGHT_RISE, _CLEAR_RISE = 1e-6, 1e-3, 0.1  # none; the least that counts; beyond doubt
_NARROW = 0.1  # share of a step at which second differences are taken again, to find a kink
_LIGHT_PENALTY = 1e-3  # share of lam for a start near the unpenalized estimate
_MOST_STARTS = 4  # each costs a whole search
_STRAYED, _RAN_AWAY = 5, 9  # moves of a logarithm from its start: factors of 150 and 8,000
_THOUSANDFOLD = 7  # about log(1000)
_WIDEST_SPREAD = 100  # losses with a larger standard deviation are no log-likelihood's: rescale
_UNIT_FALL, _MOST_UNITS = 10, 20  # search again if that unit falls by this factor; a backstop
_LEAST_INFORMATION = 0.02  # the scores' variance over the curvature, which is one in a true model
_COLLINEAR, _SINGULAR = 1e-3, 1e-8  # a least singular value that rotation helps, and one it cannot
_KINK_RATIO = 0.05  # a tenth of the step leaves 0.1 of a kink's second difference, 0.01 if smooth
_LEAST_KINK = 1e-9  # a second difference below this is too small to matter
_HESSIAN_STEP, _HESSIAN_LOG_STEP = 0.01, 0.003  # in standard errors, and at most in a logarithm
_SADDLE = -1e-7  # a second difference below this is truly negative, and not rounding error
_JITTER = 1e-16  # share of the curvature added to the scores' variance, which may be zero
_LEADING = 0.2  # share of a direction's largest part for which an error names a parameter
_MOST_PAIRED = 20  # parameters probed in pairs, whose number grows with the square
_FAR_OUT, _FURTHER_OUT = 1e4, 1e8  # standard errors at which a penalty is probed for a fall


def minimize(objective: Objective, start: Point) -> Point:
    """Return the minimum. Unless given derivatives find one and hold there, differences decide."""
    if objective.derivatives:
        with suppress(NoMinimum, ValueError, ArithmeticError), np.errstate(all="ignore"):
            point = _search(objective, start)
            assert point.steps is not None
            mixture = point.steps * (1 + np.sin(np.arange(len(point.x))) / 2)  # no two are equal
            if agrees(objective, point.x, mixture):
                return replace(point, exact=True)
    return _search(replace(objective, derivatives=None), start)


def _search(objective: Objective, start: Point) -> Point:
    """A penalty that may not be convex gets more starts. A search that runs off to a boundary gets
    another, with those parameters put back. The lowest end decides, even if it is a failure.
    """
    with np.errstate(all="ignore"):
        starts, ends = [start], list[tuple[Floats, Point | NoMinimum]]()
        if objective.lam and not objective.penalty.convex:
            light = replace(objective.penalty, power=max(objective.penalty.power, 1.0))
            with suppress(NoMinimum):
                loose = replace(objective, penalty=light, lam=objective.lam * _LIGHT_PENALTY)
                starts.append(Point(x=descend(loose, start)[0].x))
            if objective.penalty.selects:
                starts.append(Point(x=start.x * (objective.rough == 0)))
        for each in starts:
            ends.append(_attempt(objective, each))
            x, end = ends[-1]
            if isinstance(end, NoMinimum) and len(starts) < _MOST_STARTS:
                lost = objective.positive & (np.abs(x - start.x) > _STRAYED)
                lost[end.parameters] |= objective.positive[end.parameters]
                if lost.any():  # alternately as they began, and somewhat smaller
                    starts.append(Point(x=np.where(lost, start.x - len(starts) % 2 * 2, x)))
        if len(ends) > 1:
            terms = objective.terms(start.x)
            handicaps = [_NO_RISE if isinstance(end, NoMinimum) else 0.0 for _, end in ends]
            heights = np.add([objective.rise(x, start.x, terms) for x, _ in ends], handicaps)
            ends = [ends[int(np.argmin(heights))]]
    best = ends[0][1]
    if isinstance(best, NoMinimum):
        raise best
    return best


def _attempt(objective: Objective, start: Point) -> tuple[Floats, Point | NoMinimum]:
    """Return where one search ended, and the minimum there or why it is none."""
    point = start
    try:
        for _ in range(_MOST_UNITS):  # a poor start's losses are far larger than the minimum's
            scaled = replace(objective, unit=_loss_unit(objective, point.x))
            point, solved = descend(scaled, _scale_curvature(point, 1 / scaled.unit))
            if scaled.unit == 1 or _loss_unit(objective, point.x) > scaled.unit / _UNIT_FALL:
                break
            point = Point(x=point.x)
        _check_boundaries(scaled, point.x)
        doubtful = not solved or _in_doubt(scaled, point)
        if solved and doubtful:
            point, solved = descend(scaled, _measure_curvature(scaled, point))
        if objective.penalty.foreign and objective.lam:
            _check_far(scaled, point)
            _check_smooth(scaled, point)
        if doubtful:
            _check_directions(scaled, point, start.x, solved)
        if not solved:
            runaway = np.flatnonzero(objective.positive & (point.x > start.x + _RAN_AWAY))
            raise NoMinimum("unbounded" if len(runaway) else "stalled", runaway)
        return point.x, _scale_curvature(point, scaled.unit)
    except NoMinimum as failure:
        return point.x, failure


def measured(objective: Objective, point: Point) -> Point:
    """The same minimum, with the curvature that standard errors need."""
    scaled = replace(objective, unit=_loss_unit(objective, point.x))
    point = _measure_curvature(scaled, _scale_curvature(point, 1 / scaled.unit))
    return _scale_curvature(point, scaled.unit)


def _in_doubt(objective: Objective, point: Point) -> bool:
    """False if the accumulated curvature agrees with the scores', and with the objective itself."""
    assert point.outer is not None
    axes = _principal_axes(objective, point)
    if not len(axes):
        return False
    if np.linalg.eigvalsh(axes @ point.outer @ axes.T)[0] < _LEAST_INFORMATION:
        return True
    if objective.convex:
        return False
    terms = objective.terms(point.x)
    moves = [sign * axis for axis in axes for sign in (-1, 1)]
    rises = [objective.rise(point.x + move, point.x, terms) for move in moves]
    return not min(rises) > _CLEAR_RISE or np.abs(axes[:, objective.positive]).max(initial=0.0) > 1


def _scale_curvature(point: Point, factor: float) -> Point:
    return point if point.curvature is None else replace(point, curvature=point.curvature * factor)


def _loss_unit(objective: Objective, x: Floats) -> float:
    """One, unless the losses vary far more than a log-likelihood's do."""
    spread = float(objective.terms(x)[:-1].std())
    return spread if _WIDEST_SPREAD < spread < np.inf else 1.0


def conditioned(objective: Objective, theta: Floats) -> Objective:
    """Rotate unpenalized parameters whose scores are nearly collinear, as a year's powers are."""
    free = np.flatnonzero(~objective.positive)
    if objective.lam or not 1 < len(free) < len(objective.counts):
        return objective
    with np.errstate(all="ignore"), suppress(NoMinimum):
        scores = slopes(objective, objective.x(theta)).rows[free]
        size = np.maximum(np.linalg.norm(scores, axis=1), TINY**0.5)
        vectors, values, _ = np.linalg.svd(scores / size[:, None], full_matrices=False)
        if _SINGULAR < values[-1] < _COLLINEAR:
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
            for h in (1, _NARROW)
        )
        if narrow > max(_KINK_RATIO * wide, _LEAST_KINK + LAST_DIGITS * abs(middle)):
            raise NoMinimum("stalled")


def _moving(objective: Objective, x: Floats) -> Flags:
    """The parameters that no kink holds. Past a cusp, a lower mode may lie a step away."""
    if objective.penalty.power < 1:
        return np.asarray(objective.rough == 0)
    return np.asarray((x != 0) | (objective.rough == 0) | (objective.penalty.power > 1))


def _principal_axes(objective: Objective, point: Point) -> Floats:
    """The principal directions of the moving parameters, each one standard error long."""
    assert point.curvature is not None
    moving = _moving(objective, point.x)
    size = np.sqrt(point.curvature.diagonal()[moving])
    values, vectors = np.linalg.eigh(point.curvature[moving][:, moving] / size / size[:, None])
    axes = np.zeros((len(size), len(point.x)))
    axes[:, moving] = vectors.T / size / np.sqrt(np.maximum(values, LEAST_CURVATURE))[:, None]
    return axes


def _measure_curvature(objective: Objective, point: Point) -> Point:
    """Second differences along the principal directions, where they are well conditioned."""
    x, axes, terms = point.x, _principal_axes(objective, point), objective.terms(point.x)
    in_logs = np.abs(axes * objective.positive).max(axis=1, initial=TINY)
    axes *= np.minimum(_HESSIAN_STEP, _HESSIAN_LOG_STEP / in_logs)[:, None]

    def bend(move: Floats) -> float:
        both = objective.terms(x + move) + objective.terms(x - move) - 2 * terms
        return float(objective.weights @ both)

    def turn(move: Floats) -> Floats:
        up, down = (slopes(objective, x + s * move, None, point.curvature) for s in (1, -1))
        return axes @ (up.gradient - down.gradient) / 2

    if objective.derivatives:
        found = np.reshape([turn(axis) for axis in axes], (len(axes),) * 2)
        found = (found + found.T) / 2
    else:
        found = np.diag([bend(axis) for axis in axes]).reshape(len(axes), len(axes))
        for a, b in combinations(range(len(axes)), 2):
            found[a, b] = found[b, a] = (bend(axes[a] + axes[b]) - found[a, a] - found[b, b]) / 2
    if (undefined := ~np.isfinite(found).all(axis=1)).any():
        raise NoMinimum("collapse", _main_parameters(point, axes[undefined][0]))
    assert point.curvature is not None
    moving, curvature = _moving(objective, x), np.diag(point.curvature.diagonal())
    values, vectors = np.linalg.eigh(found)
    for value, vector in zip(values[:1], vectors.T, strict=False):
        if value < _SADDLE and not objective.rough.any():
            raise NoMinimum("flat", _main_parameters(point, vector @ axes))
    inverse = np.linalg.inv(axes[:, moving]) @ vectors
    values = np.maximum(np.abs(values), LEAST_CURVATURE)
    curvature[np.ix_(moving, moving)] = inverse * values @ inverse.T
    return replace(point, curvature=curvature)


def _main_parameters(point: Point, direction: Floats) -> Ints:
    """The parameters that make up most of a direction."""
    assert point.curvature is not None
    size = np.abs(direction) * np.sqrt(point.curvature.diagonal())
    return np.flatnonzero(size >= _LEADING * size.max())


def _check_boundaries(objective: Objective, x: Floats) -> None:
    """A positive parameter has collapsed if a thousandth of it does as well."""
    if not objective.positive.any():
        return
    terms, units = objective.terms(x), _THOUSANDFOLD * np.eye(len(x))[objective.positive]
    down, up = (
        np.array([objective.rise(x + sign * unit, x, terms) < _NO_RISE for unit in units], bool)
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
    x, terms, axes = point.x, objective.terms(point.x), _principal_axes(objective, point)
    travelled = (x - start) * _moving(objective, x)
    if (length := float(travelled @ point.curvature @ travelled) ** 0.5) > 0:
        axes = np.vstack([axes, travelled / (length if solved else min(length, 1))])
    # The scores show where the likelihood is flat, even if rounding has spoilt the curvature.
    scores = slopes(objective, x, point.steps, point.curvature).rows
    outer = scores @ scores.T + _JITTER * np.diag(point.curvature.diagonal())
    flat = _principal_axes(objective, replace(point, curvature=outer))
    lengths = np.sqrt(np.abs(np.einsum("ij,jk,ik->i", flat, point.curvature, flat)))
    axes = np.vstack([axes, flat / np.minimum(lengths, 1)[:, None]])
    for axis in axes:
        # Far out, a likelihood's rounding errors can pass for a rise. So a logarithm moves by two
        # at most, and one that the data leave that free must still cost something.
        reach = np.abs(axis[objective.positive]).max(initial=0.0) / 2
        rises = [objective.rise(x + sign * axis / max(reach, 1), x, terms) for sign in (-1, 1)]
        if min(rises) < (_SLIGHT_RISE if reach > 1 else _NO_RISE):
            parameters = _main_parameters(point, axis)
            far = (objective.positive & (np.abs(x - start) > _STRAYED))[parameters].all()
            if max(np.abs(rises)) < _NO_RISE and not far:
                raise NoMinimum("flat", parameters)
            shrinking = (objective.positive & (travelled < 0))[parameters].all()
            raise NoMinimum("collapse" if shrinking else "unbounded", parameters)


def _check_far(objective: Objective, point: Point) -> None:
    """A penalty that falls without bound can leave a local minimum that is no estimate.

    Look toward zero in each positive parameter, each pair and all of them, and far out in the rest.
    """
    x, terms, units = point.x, objective.terms(point.x), np.eye(len(point.x))
    positive = units[objective.positive]
    pairs = combinations(positive[:_MOST_PAIRED], 2)
    rays = [*positive, *(a + b for a, b in pairs), positive.sum(axis=0)]
    probes = [(x - FAR / 2 * ray, x - FAR * ray) for ray in rays if ray.any()]
    assert point.steps is not None
    for unit in units[~objective.positive] * point.steps / STEP:
        probes += [(x + sign * _FAR_OUT * unit, x + sign * _FURTHER_OUT * unit) for sign in (-1, 1)]
    for near, far in probes:
        first, second = (objective.penalty(objective.theta(at)) for at in (near, far))
        falls = second < first - _SLIGHT_RISE
        if falls and objective.rise(far, x, terms) < objective.rise(near, x, terms) < np.inf:
            parameters = np.flatnonzero(far != x)
            shrinking = objective.positive[parameters[0]]
            raise NoMinimum("collapse" if shrinking else "unbounded", parameters)
