"""Rules that choose the penalty level from the data: validation and information criteria."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import log
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from ..engine.jit import Floats, Ints
from ..errors import DataError, check_between, check_choice, check_count
from . import parallel
from .penalties import ALONG_PATH, EXACT, Penalty
from .problems import Problem, Resample
from .ridge import Ridge

Splits = list[tuple[Resample, Resample]]
_FEW = 20  # levels; so few are solved as exactly as a single fit
_WORTH_THREADS = 300_000  # values in the design; below this, starting threads costs more


@dataclass(frozen=True, eq=False)
class Path:
    """A penalty's solutions on one problem."""

    problem: Problem
    penalty: Penalty  # on that problem
    lams: Floats
    solutions: Floats

    @cached_property
    def coefficients(self) -> tuple[Floats, Floats]:
        """On design.values and on design.basis, a row for each lam."""
        k = self.solutions.shape[1] - len(self.problem.columns)
        return self.problem.finish(self.solutions[:, k:], self.solutions[:, :k])

    @cached_property
    def df(self) -> Floats:
        """Degrees of freedom, those of the unpenalized part included."""
        return (
            self.penalty.df(self.problem, self.solutions, self.lams) + self.problem.design.absorbed
        )

    def error(self, on: Resample) -> Floats:
        """The mean squared error, or mean deviance, on some rows."""
        return on.error(self.problem.target, *self.coefficients)


def trace(
    penalty: Penalty,
    resample: Resample,
    target: int,
    lams: Floats | None,
    exact: bool = False,
) -> Path:
    """Solve for each of the falling lams, or on the penalty's own grid."""
    problem = resample.problem(target, penalty.columns)
    penalty = penalty.on(problem)
    lams = penalty.grid(problem) if lams is None else lams
    tolerance = EXACT if exact or len(lams) <= _FEW else ALONG_PATH
    return Path(problem, penalty, lams, penalty.solve(problem, lams, tolerance))


def as_grid(lams: Any) -> Floats | None:
    """Check levels that a user gave, and put them in falling order."""
    if lams is None:
        return None
    grid = np.unique(np.asarray(lams, float))[::-1]
    if not len(grid) or not np.isfinite(grid).all() or grid[-1] < 0:
        raise ValueError("lams must be one or more finite numbers, none of them negative.")
    return grid.copy()


@dataclass(frozen=True, eq=False)
class Curve:
    """A rule's score for each level of one penalty. Lower is better."""

    penalty: Penalty
    lams: Floats
    scores: Floats
    errors: Floats  # standard errors, or NaN


@dataclass(frozen=True, eq=False)
class Tuning:
    """What a rule tried and chose."""

    rule: "Tuner"
    curves: list[Curve]
    best: Curve
    index: int

    @property
    def lam(self) -> float:
        return float(self.best.lams[self.index])

    @property
    def edge(self) -> str:
        """ "largest" or "smallest" if the choice lies at that end of the grid, or else ""."""
        count = np.isfinite(self.best.scores).sum()
        if len(self.best.lams) == 1 or self.lam == 0:
            return ""
        return "largest" if self.index == 0 else "smallest" if self.index == count - 1 else ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Tuner(ABC):
    """A rule that scores each level of a grid."""

    lams: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "lams", as_grid(self.lams))

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def curve(self, penalty: Penalty, resample: Resample, target: int) -> Curve: ...

    def for_rows(self, take: Any) -> "Tuner":
        """Apply `take` to any setting that has an entry for each row of the data as given."""
        return self

    def _pick(self, curve: Curve) -> int:
        return int(np.argmin(curve.scores))

    def tune(self, penalties: Sequence[Penalty], resample: Resample, target: int) -> Tuning:
        """Choose among the penalties, and a level for it."""
        curves = [self.curve(penalty, resample, target) for penalty in penalties]
        best = min(curves, key=lambda curve: curve.scores.min())
        return Tuning(self, curves, best, self._pick(best))

    def _grid(self, penalty: Penalty, resample: Resample, target: int) -> Floats:
        if self.lams is not None:
            return np.asarray(self.lams)
        problem = resample.problem(target, penalty.columns)
        return penalty.on(problem).grid(problem)


@dataclass(frozen=True, eq=False)
class InformationCriterion(Tuner):
    """Choose the penalty by AIC, AICc, BIC or EBIC, as Stata's lasso2 defines them.

    The fit is ``n log(RSS/n)``, or the deviance. AIC adds ``2 df``, AICc ``2 df n/(n - df)``, BIC
    ``df log n``, and EBIC a further ``2 xi df log p`` with ``xi = 1 - log n/(2 log p)`` kept in
    [0, 1]. Where the candidates could fit every row, each criterion would fall without bound,
    so only fits that use up to half of the degrees of freedom compete.

    Parameters
    ----------
    name : {"aic", "aicc", "bic", "ebic"}
    lams : array-like, optional
        The levels to try.

    Examples
    --------
    >>> import econshrink as es
    >>> es.InformationCriterion("bic", lams=[0.1, 0.01])
    InformationCriterion(name='bic')
    """

    name: Literal["aic", "aicc", "bic", "ebic"]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("name", self.name, ("aic", "aicc", "bic", "ebic"))

    def describe(self) -> str:
        return self.name.upper().replace("CC", "Cc")

    def values(self, path: Path) -> Floats:
        """The criterion at each level of a path."""
        problem, df = path.problem, path.df
        n, p, error = problem.n, max(len(problem.columns), 2), path.error(problem.resample)
        fit = n * (error if problem.design.outcome else np.log(np.maximum(error, 1e-300)))
        if self.name == "aicc":
            return np.where(df < n, fit + 2 * df * n / np.maximum(n - df, 1e-300), np.inf)
        xi = min(max(1 - log(n) / (2 * log(p)), 0), 1) * (self.name == "ebic")
        return np.asarray(fit + df * (2 if self.name == "aic" else log(n) + 2 * xi * log(p)))

    def curve(self, penalty: Penalty, resample: Resample, target: int) -> Curve:
        path = trace(penalty, resample, target, self.lams)
        scores, problem = self.values(path), path.problem
        if len(problem.columns) >= problem.free:
            crowded = path.df - problem.design.absorbed > problem.free / 2
            scores[1:][np.maximum.accumulate(crowded)[1:]] = np.inf
        return Curve(penalty, path.lams, scores, scores * np.nan)


@dataclass(frozen=True, eq=False, kw_only=True)
class LeaveOneOut(Tuner):
    """Ridge's exact leave-one-out error, from the one decomposition that gives its path."""

    def describe(self) -> str:
        return "leave-one-out"

    def curve(self, penalty: Penalty, resample: Resample, target: int) -> Curve:
        design = resample.design
        if (
            not isinstance(penalty, Ridge)
            or design.outcome
            or design.dependence.dependent
            or design.effects
        ):
            raise ValueError(
                "lam='loo' is for Ridge by least squares, without `cluster`, `hac` or `absorb`. "
                "Use lam='cv'."
            )
        problem, lams = (
            resample.problem(target, penalty.columns),
            self._grid(penalty, resample, target),
        )
        own = penalty.on(problem)
        assert isinstance(own, Ridge)
        errors = own.leave_one_out(problem, lams)
        return Curve(penalty, lams, errors.sum(axis=1), errors.std(axis=1) * errors.shape[1] ** 0.5)


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation(Tuner):
    """Scores each level by its error on rows that the fit did not see."""

    rule: Literal["min", "1se"] = "min"
    n_jobs: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("rule", self.rule, ("min", "1se"))

    @abstractmethod
    def split(self, resample: Resample) -> Splits: ...

    def curve(self, penalty: Penalty, resample: Resample, target: int) -> Curve:
        if self not in resample.splits:
            resample.splits[self] = self.split(resample)
        splits: Splits = resample.splits[self]
        if not splits or any(len(train.rows) < 2 or not len(test.rows) for train, test in splits):
            raise DataError(f"There are too few rows or clusters for {self.describe()}.")
        small = resample.design.columns.size < _WORTH_THREADS and self.n_jobs is None
        jobs = 1 if small else self.n_jobs
        resample.prepare(jobs)
        lams = self._grid(penalty, resample, target)
        errors = np.array(parallel.run(_held_out, (penalty, target, lams), splits, jobs))
        share = np.array([test.total for _, test in splits])
        mean = share @ errors / share.sum()
        variance = share @ (errors - mean) ** 2 / share.sum() / (len(splits) - 1 or np.nan)
        return Curve(penalty, lams, mean, np.sqrt(variance))

    def _pick(self, curve: Curve) -> int:
        best = super()._pick(curve)
        if self.rule == "min":
            return best
        if np.isnan(curve.errors[best]):
            raise ValueError("rule='1se' needs several test sets to give a standard error.")
        return int(np.argmax(curve.scores <= curve.scores[best] + curve.errors[best]))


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
    lams : array-like, optional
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

    def split(self, resample: Resample) -> Splits:
        return resample.folds(assign_folds(resample, self.folds, np.random.default_rng(self.seed)))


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

    def split(self, resample: Resample) -> Splits:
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

    def split(self, resample: Resample) -> Splits:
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
