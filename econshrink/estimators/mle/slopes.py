"""An objective's derivatives at a point: the likelihood's own if it has them, or else differences.

Differences are taken in steps of each parameter's own standard error, so no tolerance depends on
units.
"""

from functools import cached_property

import numpy as np

from econshrink.arrays import TINY, Flags, Floats

from .failure import NoMinimum
from .objective import LAST_DIGITS, Objective

STEP = 1e-3  # of a standard error: short enough to be local, long enough to outweigh rounding

# The search for a difference's step (all tuned). It starts at a share of the parameter, and is
# rescaled by a bounded factor until it is near STEP. It backs away where the loss is undefined.
_FIRST_STEP, _MOST_RESCALING, _NEAR, _BACK_AWAY, _STEP_TRIALS = 1e-5, 1e4, 10, 30, 12
_LONGEST_LOG_STEP, _LONGEST_STEP = 1e-3, 1e30  # for a parameter that the loss hardly depends on
_AT_LIMIT = 0.99  # a step is rounded to fit its parameter, so it may fall just short of its limit

_AGREEMENT = 1e-4  # in standard errors, between a given gradient and that by differences
_CLEARLY_WRONG = 1e-3  # a relative error that differences do not make
_LEAST_BEND = 1e-8  # a first curvature's floor, relative to what the step's length implies (tuned)
_SHRINKAGE = 1e-4  # of the scores' correlations, which keeps them invertible


class Slopes:
    """By differences."""

    gradient: Floats
    steps: Floats
    rows: Floats  # the derivatives of each observation's loss
    bends: Floats  # the objective's second derivative in each parameter

    def __init__(self, objective: Objective, x: Floats, steps: Floats | None) -> None:
        scores, self.bends, self.steps = _differences(objective, x, steps, np.zeros(len(x)))
        self.objective, self.rows = objective, scores[:, :-1]
        self.gradient = scores @ objective.weights

    @cached_property
    def outer(self) -> Floats:
        """The sum of the products of the observations' scores."""
        rows, objective = self.rows, self.objective
        return (rows if objective.whole else rows * objective.weights[:-1]) @ rows.T

    def curvature(self) -> Floats:
        """The scores' correlations, with the second derivatives on the diagonal."""
        weights = self.objective.weights[:-1]
        total = self.rows @ weights
        outer = self.outer - np.outer(total, total) / weights.sum()
        diagonal = np.maximum(np.abs(self.bends), _LEAST_BEND * (STEP / self.steps) ** 2)
        ratio = np.sqrt(diagonal / np.maximum(outer.diagonal(), TINY))
        kept = 1 - _SHRINKAGE if len(weights) > len(total) else 0.5  # or they would be singular
        curvature = outer * ratio * ratio[:, None] * kept
        np.fill_diagonal(curvature, diagonal)
        return np.asarray(curvature)


class KnownSlopes(Slopes):
    """From the likelihood's own derivatives. Only the penalty is differenced."""

    def __init__(self, objective: Objective, x: Floats, curvature: Floats | None) -> None:
        self.objective, self.x, self.gradient = objective, x, objective.loss_gradient(x)
        self.hessian = objective.loss_hessian(x) if curvature is None else curvature
        known = (self.outer if self.hessian is None else self.hessian).diagonal()
        if not np.isfinite(self.gradient + known).all():
            raise NoMinimum("stalled")
        self.steps = np.minimum(STEP / np.sqrt(known + TINY), _limits(objective))
        self.added = np.zeros(len(x))
        if objective.lam and (objective.penalty.smooth or objective.positive.any()):
            slope, self.added, self.steps = _differences(
                objective.without_rows, x, self.steps, known
            )
            self.gradient += slope[:, 0]
        self.bends = known + self.added

    @cached_property
    def rows(self) -> Floats:  # type: ignore[override]
        return self.objective.row_scores(self.x)

    def curvature(self) -> Floats:
        if self.hessian is None:
            return super().curvature()
        return np.asarray(self.hessian + np.diag(np.abs(self.added)))


def slopes(
    objective: Objective, x: Floats, steps: Floats | None = None, curvature: Floats | None = None
) -> Slopes:
    """`steps` and `curvature` are those of a point nearby."""
    return (
        KnownSlopes(objective, x, curvature)
        if objective.derivatives
        else Slopes(objective, x, steps)
    )


def agrees(objective: Objective, x: Floats, move: Floats) -> bool:
    """Whether the given derivatives predict the losses' change over a move of about STEP."""
    weights, predicted = objective.weights[:-1], move @ objective.row_scores(x)
    change = (objective.terms(x + move) - objective.terms(x - move))[:-1] / 2
    gaps = (
        weights @ (change - predicted) ** 2,
        (weights @ change - move @ objective.loss_gradient(x)) ** 2,
    )
    return bool(np.max(gaps) <= (_AGREEMENT * STEP) ** 2 * np.count_nonzero(move))


@np.errstate(all="ignore")
def wrong_scores(objective: Objective, x: Floats) -> Flags:
    """The parameters whose given scores are clearly not those by differences."""
    rows = Slopes(objective, x, None).rows
    gaps, sizes = (np.linalg.norm(each, axis=1) for each in (objective.row_scores(x) - rows, rows))
    return np.asarray(~(gaps <= _CLEARLY_WRONG * sizes))


def _limits(objective: Objective) -> Floats:
    return np.where(objective.positive, _LONGEST_LOG_STEP, _LONGEST_STEP)


def _differences(
    objective: Objective, x: Floats, steps: Floats | None, known: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each term's derivatives, the sum's second ones, and the steps that they took.

    `known` is the curvature of any terms that the objective leaves out.
    """
    terms, weights = objective.terms(x), objective.weights
    steps = _FIRST_STEP * np.where(x != 0, np.abs(x), 1.0) if steps is None else steps.copy()
    scores, bends = np.empty((len(x), len(terms))), np.empty(len(x))
    for j, (unit, limit) in enumerate(zip(np.eye(len(x)), _limits(objective), strict=True)):
        for _ in range(_STEP_TRIALS):
            step = steps[j] = (x[j] + max(min(steps[j], limit), LAST_DIGITS * abs(x[j]))) - x[j]
            up, down = objective.terms(x + step * unit), objective.terms(x - step * unit)
            scores[j], bend = (up - down) / (2 * step), weights @ (up + down - 2 * terms)
            size = np.sqrt(abs(bend) + step**2 * (known[j] + weights[:-1] @ scores[j, :-1] ** 2))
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
