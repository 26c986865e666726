"""Cross-fitting (Chernozhukov and others, 2018): each row's residuals come from the other folds."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..engine.jit import Flags, Floats, Ints
from ..engine.lassos import LASSO, POST
from ..errors import DataError
from . import parallel
from .design import Design
from .plugin import PlugIn
from .problems import Resample
from .regression import Regression
from .resampling import Estimates, one_at_a_time
from .scores import regress_residuals
from .selection import Lassos, checked
from .tuning import Tuner, trace
from .validation import DefaultCV, across_folds, assign_folds


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The first of the lassos' targets is the outcome, and the rest are the treatments."""

    lassos: Lassos
    learners: tuple[
        Any, ...
    ]  # for each target: an object with fit and predict, or None for a lasso
    raw: Floats | None  # the variables and then `always`, as given, if a learner needs them
    folds: int | Ints
    splits: int
    seed: int
    batched = False

    def fit(self, resample: Resample, n_jobs: int | None) -> tuple[list[Regression], Flags]:
        """Return each split's regression, and the columns that some lasso chose, by equation."""
        design, tasks, splits = resample.design, list[tuple[Flags, Lassos]](), []
        for split in range(self.splits):
            labels = assign_folds(resample, self.folds, parallel.stream(self.seed, split))
            tests = [labels == label for label in np.unique(labels[resample.rows])]
            tasks += zip(tests, self._tuned(resample, labels, len(tests), n_jobs), strict=True)
            splits += [split] * len(tests)
        folds = parallel.run(self._fold, (design, resample.times), tasks, n_jobs, label="folds")
        residuals = np.zeros((self.splits, len(self.learners), design.n))
        for split, (test, _), (part, _) in zip(splits, tasks, folds, strict=True):
            residuals[split][:, test] = part
        fits = [
            regress_residuals(design, self.lassos.targets, r * np.sqrt(resample.times))
            for r in residuals
        ]
        return fits, np.any([chosen for _, chosen in folds], axis=0)

    def _tuned(
        self, resample: Resample, labels: Ints, count: int, n_jobs: int | None
    ) -> list[Lassos]:
        """Each fold's lassos. The default cross-validation takes the other folds as its own."""
        rules = [list(self.lassos.rules) for _ in range(count)]
        own = [
            e
            for e, rule in enumerate(self.lassos.rules)
            if isinstance(rule, DefaultCV) and self.learners[e] is None
        ]
        if own and count >= 4:
            fresh = Resample(resample.design, resample.counts)
            folds = fresh.folds(labels)
            fresh.prepare(n_jobs)
            for e in own:
                levels = across_folds(
                    self.lassos.penalty(e), fresh, folds, self.lassos.targets[e], n_jobs
                )
                for each, lam in zip(rules, levels, strict=True):
                    each[e] = lam
        return [replace(self.lassos, rules=tuple(each)) for each in rules]

    def _fold(
        self, design: Design, times: Floats, task: tuple[Flags, Lassos]
    ) -> tuple[Floats, Flags]:
        test, lassos = task
        train, rows = Resample(design, times * ~test), np.flatnonzero(test)
        residuals = np.empty((len(self.learners), len(rows)))
        coef = np.zeros(lassos.weights.shape)
        own = [e for e, learner in enumerate(self.learners) if learner is None]
        direct = [e for e in own if not isinstance(lassos.rules[e], Tuner)]
        if (
            direct
        ):  # a plug-in penalty shrinks too much to predict with, so its selection is refitted
            fits = checked(lassos.only(direct).fit_one(design, train.times))
            for i, e in enumerate(direct):
                coef[e] = fits.coef[0, POST if isinstance(lassos.rules[e], PlugIn) else LASSO, i]
        for e, (target, rule) in enumerate(zip(lassos.targets, lassos.rules, strict=True)):
            if e not in own:
                residuals[e] = self._learn(e, design, train.times, rows)
                continue
            if isinstance(rule, Tuner):
                penalty = lassos.penalty(e)
                lams = np.array([rule.tune([penalty], train, target).lam])
                coef[e] = trace(penalty, train, target, lams).coefficients[0][0]
            residuals[e] = design.residuals(target, coef[e : e + 1], train.times[None])[0, rows]
        return residuals, coef != 0

    def _learn(self, e: int, design: Design, times: Floats, test: Ints) -> Floats:
        """A copy of the user's learner sees the data as given, or net of any fixed effects."""
        assert self.raw is not None
        root, target, m = np.sqrt(design.weights), self.lassos.targets[e], len(design.scale)
        columns = np.flatnonzero(self.lassos.weights[e] < np.inf)
        if design.effects:
            values = (design.values * design.scale[:, None] / root).T
        else:
            values, columns = self.raw[design.origin[0]], np.r_[columns, m : self.raw.shape[1]]
        train = np.repeat(np.arange(design.n), times.astype(int))
        learner, weights = deepcopy(self.learners[e]), design.weights[train]
        options = {"sample_weight": weights} if np.ptp(design.weights) else {}
        learner.fit(values[np.ix_(train, columns)], values[train, target], **options)
        features = values[np.ix_(test, columns)]
        if hasattr(learner, "predict_proba"):  # a classifier's best guess is not a conditional mean
            predicted = learner.predict_proba(features) @ np.asarray(learner.classes_, float)
        else:
            predicted = np.ravel(learner.predict(features))
        if predicted.shape != test.shape or not np.isfinite(predicted).all():
            raise DataError(
                f"{type(learner).__name__} did not predict one finite number for each row."
            )
        return np.asarray((values[test, target] - predicted) * root[test] / design.scale[target])

    def __call__(self, design: Design, counts: Floats | None) -> Estimates:
        def once(row: Floats | None) -> Estimates:
            fits, chosen = self.fit(Resample(design, row), 1)
            params = np.median([fit.coef * fit.units for fit in fits], axis=0)
            return Estimates(params[None], chosen.max(axis=0)[None], [""])

        return one_at_a_time(once, design, counts, len(self.learners) - 1)
