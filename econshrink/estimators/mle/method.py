"""Penalized maximum likelihood as a pipeline: its level, its covariance and its draws."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from econshrink.arrays import Floats
from econshrink.core import parallel
from econshrink.core.design.dependence import Dependence
from econshrink.core.lasso.validation import CV, pooled, within_one_error

from .descent import NoMinimum, Point, slopes
from .objective import Objective
from .optimize import measured, minimize

FAILURES = {
    "collapse": "a parameter collapsed to its boundary",
    "unbounded": "the objective had no minimum",
    "flat": "a parameter was not identified",
    "stalled": "the search did not converge",
}


@dataclass(frozen=True, eq=False)
class LikelihoodFit:
    """An objective on the full sample. Under a `rule`, its own lam is only a first guess."""

    objective: Objective
    rule: CV | None
    dependence: Dependence

    def fit(self, start: Point, counts: Floats | None) -> tuple[Objective, Point, Floats | None]:
        """Return the objective at its level, the minimum, and any levels with their scores."""
        objective, curve = self.objective.at(counts=counts), None
        if self.rule:
            curve, points = self._validate(objective, self.rule, start)
            best = int(np.argmin(curve[1]))
            if self.rule.rule == "1se":
                best = within_one_error(curve[1], curve[2], best)
            objective, start = objective.at(curve[0, best]), points[best]
        return objective, minimize(objective, start), curve

    def _validate(self, objective: Objective, rule: CV, start: Point) -> tuple[Floats, list[Point]]:
        """Score each level by the mean loss out of fold; by infinity if some fold fails."""
        lams = _grid(objective, start) if rule.lams is None else rule.lams
        present, labels = np.flatnonzero(objective.counts), np.full(len(objective.counts), -1)
        if np.ndim(rule.folds):
            labels[present] = rule.folds[present]
        else:
            rng = np.random.default_rng(rule.seed)
            labels[present] = self.dependence.folds(rule.folds, rng, present)
        tests = [objective.counts * (labels == label) for label in np.unique(labels[present])]
        paths = parallel.run(_held_out, (objective, lams, start), tests, rule.n_jobs or 1)
        errors, share = np.array([each for each, _ in paths]), np.sum(tests, axis=1)
        with np.errstate(invalid="ignore"):
            mean, spread = pooled(errors, share)
        if not np.isfinite(mean).any():
            minimize(objective.at(lams[-1]), start)  # this should say why
            raise NoMinimum("stalled")
        return np.array([lams, mean, spread]), paths[0][1]

    def draws(self, start: Point, seed: int, draws: range) -> list[tuple[Floats, str]]:
        """Each draw's estimate, or why it has none."""
        answers = []
        for k in draws:
            picks = self.dependence.draw(parallel.stream(seed, k))
            counts = np.bincount(self.dependence.expand(picks)[0], minlength=self.dependence.n)
            try:
                objective, point, _ = self.fit(start, counts.astype(float))
                answers.append((objective.theta(point.x), ""))
            except NoMinimum as error:
                answers.append((start.x * np.nan, FAILURES[error.kind]))
        return answers


def _grid(objective: Objective, start: Point) -> Floats:
    """Six decades around the level at which the penalty costs about one for each parameter."""
    middle = 1.0
    for lam in () if objective.penalty.foreign else (0.0, 1.0):
        with suppress(NoMinimum):
            theta = objective.theta(minimize(objective.at(lam), start).x)
            middle = len(theta) / (objective.penalty(theta) or len(theta))
            break
    return middle * np.logspace(3, -3, 25)


def _held_out(
    objective: Objective, lams: Floats, point: Point, test: Floats
) -> tuple[Floats, list[Point]]:
    errors, points = np.full(len(lams), np.inf), [point] * len(lams)
    held = objective.at(0.0, test)
    for i, lam in reversed(list(enumerate(lams))):
        with suppress(NoMinimum), np.errstate(all="ignore"):
            point = minimize(objective.at(lam, objective.counts - test), point)
            points[i] = replace(point, scores=None)
            errors[i] = np.nan_to_num(held.weights @ held.terms(point.x) / test.sum(), nan=np.inf)
    return errors, points


def covariance(
    objective: Objective, point: Point, robust: Dependence | None
) -> tuple[Floats, Floats]:
    """The inverse curvature in theta, or else the sandwich; and each row's influence."""
    point = measured(objective, point)
    assert point.curvature is not None
    theta = objective.theta(point.x)
    jacobian = np.diag(np.where(objective.positive, theta, 1.0))
    jacobian = jacobian if objective.mix is None else jacobian @ objective.mix
    size = np.sqrt(point.curvature.diagonal())
    bread = np.linalg.inv(point.curvature / size / size[:, None]) / size / size[:, None]
    influence = -jacobian @ bread @ slopes(objective, point.x, point.steps)[0][:, :-1]
    if robust is None:
        return jacobian @ bread @ jacobian.T, influence
    factor = robust.units() / (robust.units() - 1) if len(robust.groups) else 1.0
    return robust.meat(influence) * factor, influence
