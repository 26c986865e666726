"""Rules that choose the penalty level by the error on rows that a fit did not see."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from itertools import combinations
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core import parallel
from econshrink.core.design.resample import Resample
from econshrink.errors import DataError, check_between, check_choice, check_count

from .penalties import Penalty
from .tuning import Curve, Tuner, trace

Folds = list[tuple[Resample, Resample]]
_WORTH_THREADS = 300_000  # values in the design; below this, starting threads costs more


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation(Tuner):
    """Scores each level by its error on rows that the fit did not see."""

    rule: Literal["min", "1se"] = "min"
    n_jobs: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("rule", self.rule, ("min", "1se"))

    @abstractmethod
    def split(self, resample: Resample) -> Folds: ...

    def curve(self, penalty: Penalty, resample: Resample, target: int) -> Curve:
        if self not in resample.splits:
            resample.splits[self] = self.split(resample)
        splits: Folds = resample.splits[self]
        if not splits or any(len(train.rows) < 2 or not len(test.rows) for train, test in splits):
            raise DataError(f"There are too few rows or clusters for {self.describe()}.")
        jobs = parallel.unless_light(self.n_jobs, resample.design.size < _WORTH_THREADS)
        resample.prepare(jobs)
        lams = self.grid(penalty, resample, target)
        errors = np.array(parallel.run(_held_out, (penalty, target, lams), splits, jobs))
        share = np.array([test.total for _, test in splits])
        return Curve(penalty, lams, *pooled(errors, share))

    def _pick(self, curve: Curve) -> int:
        best = super()._pick(curve)
        if self.rule == "min":
            return best
        if np.isnan(curve.errors[best]):
            raise ValueError("rule='1se' needs several test sets to give a standard error.")
        return within_one_error(curve.scores, curve.errors, best)


def pooled(errors: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Each level's mean error over test sets of the sizes `share`, and its standard error."""
    mean = share @ errors / share.sum()
    variance = share @ (errors - mean) ** 2 / share.sum() / (len(share) - 1 or np.nan)
    return mean, np.sqrt(variance)


def within_one_error(scores: Floats, errors: Floats, best: int) -> int:
    """The place of the largest level that scores within a standard error of the best."""
    return int(np.argmax(scores <= scores[best] + errors[best]))


def _held_out(
    penalty: Penalty, target: int, lams: Floats, split: tuple[Resample, Resample]
) -> Floats:
    return trace(penalty, split[0], target, lams).error(split[1])


def assign_folds(resample: Resample, folds: int | Ints, rng: np.random.Generator) -> Ints:
    """Label each row with its fold. Clusters stay whole, and so do the copies in a draw."""
    origin, dependence = resample.design.origin
    if isinstance(folds, Integral):
        present = np.unique(origin[resample.rows]) if resample.design.source else resample.rows
        labels = np.zeros(dependence.n, np.int64)
        labels[present] = dependence.folds(int(folds), rng, present)
        if labels.max() + 1 < folds:
            raise DataError(
                f"{folds} folds need as many rows, or clusters; there are {labels.max() + 1}."
            )
        return labels[origin]
    return np.asarray(folds)[origin]


@dataclass(frozen=True, eq=False)
class CV(Validation):
    """K-fold cross-validation. Each fold is standardized on its own training rows.

    Clusters stay whole (those of the first way, if there are two). With `hac`, folds are
    stretches of time.

    Parameters
    ----------
    folds : int, or a label for each row
    lams : array_like, optional
        The levels to try; by default those of `path()`.
    rule : {"min", "1se"}
        The level with the least error, or the largest within one standard error of it.
    seed : int
        For the assignment to folds.
    n_jobs : int, optional
        As for `bootstrap`; by default, small problems use one.

    Examples
    --------
    >>> import econshrink as es
    >>> es.CV(folds=5, rule="1se").describe()
    '5-fold CV, 1 s.e.'
    """

    folds: Any = 10
    seed: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("seed", self.seed, 0)
        if np.ndim(self.folds) == 0:
            check_count("folds", self.folds, 2)

    def describe(self) -> str:
        count = self.folds if np.ndim(self.folds) == 0 else len(np.unique(self.folds))
        return f"{count}-fold CV" + ", 1 s.e." * (self.rule == "1se")

    def for_rows(self, take: Any) -> Tuner:
        return self if np.ndim(self.folds) == 0 else replace(self, folds=take(self.folds, "folds"))

    def split(self, resample: Resample) -> Folds:
        return resample.folds(assign_folds(resample, self.folds, np.random.default_rng(self.seed)))


class DefaultCV(CV):
    """What lam="cv" stands for. Cross-fitting may lend it folds of its own."""


def across_folds(
    penalty: Penalty, resample: Resample, folds: Folds, target: int, n_jobs: int | None
) -> list[float]:
    """For each fold, the level that cross-validation over the other folds chooses.

    The fit without folds i and j serves both of them, so K folds need K (K - 1) / 2 paths in all.
    """
    lams, pairs = CV().grid(penalty, resample, target), list(combinations(range(len(folds)), 2))
    tasks = [(folds[i][0], folds[i][1], folds[j][1]) for i, j in pairs]
    errors = np.zeros((len(folds), len(lams)))
    for (i, j), both in zip(
        pairs, parallel.run(_without_two, (penalty, target, lams), tasks, n_jobs), strict=True
    ):
        errors[[j, i]] += both
    return [float(lam) for lam in lams[errors.argmin(axis=1)]]


def _without_two(
    penalty: Penalty, target: int, lams: Floats, task: tuple[Resample, ...]
) -> list[Floats]:
    path = trace(penalty, task[0].without(task[2]), target, lams)
    return [path.error(fold) * fold.total for fold in task[1:]]


@dataclass(frozen=True, eq=False)
class HoldOut(Validation):
    """Validation on one test set. The final fit uses all rows.

    Parameters
    ----------
    test : float, or a boolean for each row
        The share to hold out, at random (whole clusters; with `hac`, the last rows), or the rows.
    lams, seed
        As for `CV`.

    Examples
    --------
    >>> import econshrink as es
    >>> es.HoldOut(0.3).describe()
    'hold-out'
    """

    test: Any = 0.25
    seed: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("seed", self.seed, 0)
        if np.ndim(self.test) == 0:
            check_between("test", self.test, 0, 1)
        elif not np.isin(np.asarray(self.test), (0, 1)).all():
            raise ValueError("test must be a share, or True or False for each row.")

    def describe(self) -> str:
        return "hold-out"

    def for_rows(self, take: Any) -> Tuner:
        return self if np.ndim(self.test) == 0 else replace(self, test=take(self.test, "test"))

    def split(self, resample: Resample) -> Folds:
        if isinstance(self.test, Real):
            held = random_part(resample, float(self.test), np.random.default_rng(self.seed))
        else:
            held = self.test[resample.design.origin[0]] > 0
        return [(resample.within(~held), resample.within(held))]


def random_part(resample: Resample, share: float, rng: np.random.Generator) -> Any:
    """Mark about this share of the rows or clusters; of a time series, the last."""
    origin, dependence = resample.design.origin
    present = np.unique(origin[resample.rows])
    order = np.zeros(dependence.n)
    order[present] = dependence.folds(len(present), rng, present)
    return order[origin] >= round((1 - share) * (order.max() + 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Rolling(Validation):
    """Rolling-origin validation for rows in time order: each fit is tested on later rows alone.

    Parameters
    ----------
    initial : int, optional
        Rows in the first training set; by default half of them.
    step : int, optional
        Rows in each test set, by which the origin then moves. By default, about 20 origins.
    horizon : int
        The first row tested is this many after the last row trained on.
    window : int, optional
        Train on this many of the latest rows, not on all earlier ones.
    lams, rule, n_jobs
        As for `CV`.

    Examples
    --------
    >>> import econshrink as es
    >>> es.Rolling(initial=40, step=1).describe()
    'rolling origin'
    """

    initial: int | None = None
    step: int | None = None
    horizon: int = 1
    window: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in ("initial", 2), ("step", 1), ("horizon", 1), ("window", 2):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)

    def describe(self) -> str:
        return "rolling origin" + ", 1 s.e." * (self.rule == "1se")

    def split(self, resample: Resample) -> Folds:
        time, dependence = resample.design.origin
        if len(dependence.groups):
            raise ValueError("Rolling validation is for one time series. With `cluster`, use CV.")
        n, splits = dependence.n, []
        first = self.initial or n // 2
        step = self.step or max((n - first) // 20, 1)
        for end in range(first, n - self.horizon + 1, step):
            train = resample.within((time < end) & (time >= end - (self.window or end)))
            ahead = time - (end + self.horizon - 1)
            test = resample.within((ahead >= 0) & (ahead < step))
            if len(test.rows) and len(train.rows) > 1:
                splits.append((train, test))
        return splits
