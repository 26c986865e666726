"""Penalized maximum likelihood as a method: its level, its covariance and its draws."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from econshrink.arrays import Floats, record
from econshrink.core.design.dependence import Dependence
from econshrink.core.design.folds import Folding
from econshrink.core.inference.bootstrap import Scheme, Statistic
from econshrink.core.inference.estimate import Draw
from econshrink.core.lasso.tuning import Tuning
from econshrink.core.lasso.validation import CV, validate

from .descent import Point
from .failure import NoMinimum
from .objective import Objective
from .optimize import measured, minimize
from .slopes import slopes

_DECADES, _LEVELS = 3, 25  # of the default grid, on either side of its middle


@record
class Optimum:
    objective: Objective  # at its level
    point: Point
    tuning: Tuning | None

    @property
    def params(self) -> Floats:
        return self.objective.theta(self.point.x)


@record
class PenalizedLikelihood:
    """An objective on the full sample. Under a `rule`, its own lam is only a first guess."""

    objective: Objective
    rule: CV | None
    folding: Folding

    @property
    def dependence(self) -> Dependence:
        return self.folding.dependence

    def estimate(self, start: Point, counts: Floats | None = None) -> Optimum:
        objective, rule, tuning = self.objective.at(counts=counts), self.rule, None
        if rule:
            lams = _grid(objective, start) if rule.lams is None else np.asarray(rule.lams)
            present, rng = np.flatnonzero(objective.counts), np.random.default_rng(rule.seed)
            labels = np.asarray(rule.folds)
            if not labels.ndim:
                labels = self.folding.deal(present, int(labels), rng)
            tests = [objective.counts * (labels == label) for label in np.unique(labels[present])]
            held_out, sizes = partial(_held_out, objective, start), [test.sum() for test in tests]
            curve = validate(held_out, lams, tests, sizes, rule.n_jobs or 1)
            if not np.isfinite(curve.scores).any():
                minimize(objective.at(lams[-1]), start)  # this should say why
                raise NoMinimum("stalled")
            tuning = rule.choose(curve)
            # Start where the first fold's path ended, and so at the mode that was scored.
            start = list(_path(objective, start, lams[tuning.index :], tests[0]))[-1] or start
            objective = objective.at(tuning.lam)
        return Optimum(objective=objective, point=minimize(objective, start), tuning=tuning)


@record
class Refit(Statistic):
    """The same in each draw, starting from the full sample's optimum."""

    method: PenalizedLikelihood
    start: Point

    def draw(self, scheme: Scheme, k: int) -> Draw:
        rows = scheme.rows(k)[0]
        counts = np.bincount(rows, minlength=scheme.dependence.n).astype(float)
        found = self.method.estimate(self.start, counts)
        return Draw(params=found.params, selected=found.point.x != 0)


def _grid(objective: Objective, start: Point) -> Floats:
    """Six decades around the level at which the penalty costs about one for each parameter.

    If the penalty does not stop a collapse, only levels that ruin the fit would have an estimate.
    """
    middle = 1.0
    for lam in () if objective.penalty.foreign else (0.0, 1.0):
        try:
            theta = objective.theta(minimize(objective.at(lam), start).x)
        except NoMinimum as failure:
            if lam and failure.kind == "collapse":
                raise
        else:
            middle = len(theta) / (objective.penalty(theta) or len(theta))
            break
    return middle * np.logspace(_DECADES, -_DECADES, _LEVELS)


def _path(objective: Objective, point: Point, lams: Floats, test: Floats) -> Iterator[Point | None]:
    """Yield the minimum without the test rows, if any, from the smallest level to the largest."""
    for lam in lams[::-1]:
        try:
            yield (point := minimize(objective.at(lam, objective.counts - test), point))
        except NoMinimum:
            yield None


def _held_out(objective: Objective, start: Point, lams: Floats, test: Floats) -> Floats:
    """Each level's mean loss on the test rows; infinite where there is no fit."""
    held, points = objective.at(0.0, test), list(_path(objective, start, lams, test))[::-1]
    with np.errstate(all="ignore"):
        sums = np.array([held.weights @ held.terms(at.x) if at else np.inf for at in points])
    return np.asarray(np.where(np.isnan(sums), np.inf, sums) / test.sum())


def covariance(
    objective: Objective, point: Point, robust: Dependence | None
) -> tuple[Floats, Floats]:
    """The inverse curvature in theta, or else the sandwich; and each row's influence."""
    objective = objective if point.exact else replace(objective, derivatives=None)
    point = measured(objective, point)
    assert point.curvature is not None
    jacobian, size = objective.jacobian(point.x), np.sqrt(point.curvature.diagonal())
    bread = np.linalg.inv(point.curvature / size / size[:, None]) / size / size[:, None]
    influence = -jacobian @ bread @ slopes(objective, point.x, point.steps, point.curvature).rows
    if robust is None:
        return jacobian @ bread @ jacobian.T, influence
    factor = robust.units() / (robust.units() - 1) if robust.clustered else 1.0
    return robust.meat(influence) * factor, influence
