"""Descends an objective without its derivatives.

Each step solves a quadratic model, plus the penalty's kinks, with the lasso's own solver. The
model's curvature starts as the scores' outer product, and is updated by BFGS. Differences are taken
in steps of each parameter's own standard error, so no tolerance depends on units.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.engine.path import COEF, L1, MOMENT, Tracer
from econshrink.errors import ConvergenceError

from .objective import Objective

STEP = 1e-3  # of a standard error
_SOLVED = 1e-13  # the squared length of a step, in standard errors
FAR = 230.0  # in logs, a factor of 1e100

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
    scores: Floats | None = None  # each term's derivatives, once solved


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
            elif 0.1 < size / STEP < 10 or (size < STEP and step >= 0.99 * limit):
                break
            else:
                steps[j] *= min(max(STEP / size, 1e-4), 1e4)
        if not np.isfinite(size):
            raise NoMinimum("collapse", np.array([j]))
        steps[j], bends[j] = step, bend / step**2
    return scores, bends, steps


def descend(objective: Objective, start: Point) -> tuple[Point, bool]:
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
        if gain <= _SOLVED * np.clip(dispersion, 1e-14, 1) + (noise / STEP) ** 2:
            return Point(x + move, steps, curvature, scores), True
        share = min(1.0, 1 / np.abs(move[objective.positive]).max(initial=1e-300))
        for _ in range(40):
            if objective.rise(x + share * move, x, terms) <= 10 * noise - 1e-4 * share * gain:
                previous, x = (x, gradient), x + share * move
                break
            share /= 3
        if previous is None or previous[1] is not gradient or share < 1e-8:
            if fresh or gain < 1e-8:
                return Point(x, steps, curvature, scores), gain < 1e-8
            curvature = previous = None
        elif gain > 10 * len(x):  # too far out for what was learnt to hold
            curvature = previous = None
        if np.abs(x[objective.positive]).max(initial=0) > FAR or np.abs(x).max() > 1e100:
            break
    return Point(x, steps, curvature), False


def _first_curvature(scores: Floats, weights: Floats, bends: Floats, steps: Floats) -> Floats:
    """The scores' correlations, with the measured second derivatives on the diagonal."""
    scores = scores - (scores @ weights / weights.sum())[:, None]
    outer = (scores * weights) @ scores.T
    diagonal = np.maximum(np.abs(bends), 1e-8 * (STEP / steps) ** 2)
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
