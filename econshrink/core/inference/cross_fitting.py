"""Cross-fitting (Chernozhukov and others, 2018): each row's residuals come from the other folds."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core import parallel
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.fit import Lassos, Rule, checked
from econshrink.core.lasso.levels import fit_penalty, unpenalized
from econshrink.core.lasso.plugin import PlugIn
from econshrink.core.lasso.tuning import Tuner
from econshrink.core.lasso.validation import DefaultCV, across_folds, assign_folds
from econshrink.engine.lassos import LASSO, POST, Fits
from econshrink.errors import DataError

from .bootstrap import Estimates, Pipeline
from .regression import Regression
from .scores import regress_residuals

_FEW_EVENTS = 5  # with fewer, as under one-sided compliance, a logit gives way to the mean


def _refitted(rule: Rule) -> bool:
    """A plug-in penalty shrinks too much to predict with, so its selection is refitted."""
    return isinstance(rule, PlugIn)


@dataclass(frozen=True, eq=False)
class CrossFit(Pipeline):
    """The first of the lassos' targets is the outcome, and the rest are the treatments."""

    lassos: Lassos
    learners: tuple[Any, ...]  # by target: an object with fit and predict, or None for a lasso
    raw: Floats | None  # the variables and then `always`, as given, if a learner needs them
    folds: int | Ints
    splits: int
    seed: int
    frugal: bool = False  # raise a plug-in penalty until it leaves half of the rows unspent

    def fit(self, resample: Resample, n_jobs: int | None) -> tuple[list[Regression], Flags]:
        """Return each split's regression, and the columns that some lasso chose, by equation."""
        residuals, chosen = self.residuals(resample, n_jobs)
        root = np.sqrt(resample.times)
        fits = [
            regress_residuals(resample.design, self.lassos.targets, r * root) for r in residuals
        ]
        return fits, chosen

    @property
    def foreign(self) -> bool:
        """Whether a user's learner replaces some lasso."""
        return any(learner is not None for learner in self.learners)

    def only(self, e: int) -> "CrossFit":
        """One of the equations, on the same folds."""
        return replace(self, lassos=self.lassos.only([e]), learners=self.learners[e : e + 1])

    def residuals(
        self, resample: Resample, n_jobs: int | None, arm: Flags | None = None
    ) -> tuple[Floats, Flags]:
        """Out-of-fold residuals by split, equation and row, from fits on the rows of one arm."""
        design, tasks, splits = resample.design, list[tuple[Flags, Lassos]](), []
        seen = resample if arm is None else resample.within(arm)
        for split in range(self.splits):
            labels = assign_folds(resample, self.folds, parallel.stream(self.seed, split))
            folds = np.unique(labels[resample.rows])
            tuned = self._tuned(seen, labels, len(folds), n_jobs)
            tasks += zip(labels == folds[:, None], tuned, strict=True)
            splits += [split] * len(folds)
        parts = parallel.run(self._fold, (design, seen.times), tasks, n_jobs, label="folds")
        residuals = np.zeros((self.splits, len(self.learners), design.n))
        for split, (test, _), (part, _) in zip(splits, tasks, parts, strict=True):
            residuals[split][:, test] = part
        return residuals, np.any([chosen for _, chosen in parts], axis=0)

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
        outcome = resample.design.outcome
        if outcome and outcome.take(resample.rows).events < 2 * _FEW_EVENTS:
            own = []
        if own and len(np.unique(labels[resample.rows])) == count >= 4:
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
        if not len(train.rows):
            raise DataError("A fold holds every row of one arm: use more folds, or more data.")
        residuals = np.empty((len(self.learners), len(rows)))
        coef, outcome = np.zeros(lassos.weights.shape), design.outcome
        own = [e for e, learner in enumerate(self.learners) if learner is None]
        direct = [e for e in own if not (outcome or isinstance(lassos.rules[e], Tuner))]
        if direct:
            fits = checked(self._direct(lassos.only(direct), train))
            for i, e in enumerate(direct):
                coef[e] = fits.coef[0, POST if _refitted(lassos.rules[e]) else LASSO, i]
        for e, (target, rule) in enumerate(zip(lassos.targets, lassos.rules, strict=True)):
            if outcome and outcome.take(train.rows).events < (_FEW_EVENTS if e in own else 1):
                mean = outcome.y @ (design.weights * train.times) / train.total
            elif e not in own:
                residuals[e] = self._learn(e, design, train.times, rows)
                continue
            elif e not in direct:
                path = fit_penalty([lassos.penalty(e)], rule, train, target)[0]
                path = unpenalized(path) if _refitted(rule) else path
                coef[e], on_basis = (each[0] for each in path.coefficients)
                if outcome:
                    mean = outcome.mean(design.fitted(coef[e], on_basis)[rows])
            if outcome:
                residuals[e] = (outcome.y[rows] - mean) * np.sqrt(design.weights[rows])
                residuals[e] /= design.scale[target]
            else:
                residuals[e] = design.residuals(target, coef[e : e + 1], train.times[None])[0, rows]
        return residuals, coef != 0

    def _direct(self, lassos: Lassos, train: Resample) -> Fits:
        """In a small arm, overfitted residuals lower the loadings, until every row is fitted."""
        fits, rule = lassos.fit_one(train.design, train.times), lassos.rules[0]
        free = len(train.rows) - train.design.absorbed
        for _ in range(10):
            if not (self.frugal and isinstance(rule, PlugIn) and fits.union.sum() > free / 2):
                break
            rule = replace(rule, c=1.5 * (rule.c or 1.1), initial=0, first=1.0)
            fits = replace(lassos, rules=(rule,)).fit_one(train.design, train.times)
        return fits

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
        last = f"{learner.steps[-1][0]}__" if hasattr(learner, "steps") else ""  # of a Pipeline
        options = {f"{last}sample_weight": weights} if np.ptp(design.weights) else {}
        learner.fit(values[np.ix_(train, columns)], values[train, target], **options)
        features = values[np.ix_(test, columns)]
        if hasattr(learner, "predict_proba"):  # a classifier's best guess is not a conditional mean
            predicted = learner.predict_proba(features) @ np.asarray(learner.classes_, float)
        elif hasattr(learner, "classes_"):
            raise ValueError(f"{type(learner).__name__} is a classifier without predict_proba.")
        else:
            predicted = np.ravel(learner.predict(features))
        if predicted.shape != test.shape or not np.isfinite(predicted).all():
            raise DataError(
                f"{type(learner).__name__} did not predict one finite number for each row."
            )
        return np.asarray((values[test, target] - predicted) * root[test] / design.scale[target])

    def size(self, design: Design) -> int:
        return len(self.learners) - 1

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        fits, chosen = self.fit(Resample(design, counts), 1)
        params = np.median([fit.coef * fit.units for fit in fits], axis=0)
        return Estimates(params[None], chosen.max(axis=0)[None], [""])
