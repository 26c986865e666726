"""The guard: control also for the next predictors of the treatment, as far as they are worth it.

Confounders just under the lasso's threshold bias the published estimators (Wuthrich and Zhu,
2023). Lowering the outcome's penalty would pick columns by the outcome's noise, which is a bias
of its own. So the added columns are chosen without looking at the outcome.

Each added column widens the interval, since it fits some of the treatment's noise. That is its
price. The guard always spends a little, and more if the columns fit better than noise would.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf, log1p, sqrt

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core.design.rank import NEGLIGIBLE, VANISHED, squares
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.core.lasso.fit import LassoFit

# Budgets, as the logarithm of the variance that noise alone would add: with no sign that the
# treatment is predictable, if its lasso selected something, and with clear evidence. They and the
# other constants of the walk were chosen by simulation: see docs/choosing.md.
_LEAST, _SELECTED, _MOST = 0.16, 0.28, 0.5
_SOME_EVIDENCE, _CLEAR_EVIDENCE = 1.0, 2.5  # in standard deviations, between which the budget rises
_RENEWED = 0.2  # each step stirs up fresh noise for the next, by this share of what has been spent
# The sum of the k greatest of p chi-squares has a variance of about 6.5 k (1 - 0.7 k / p).
_STEP_VARIANCE, _EXHAUSTED = 6.5, 0.7
_SHRINK = 0.5  # of each step of the boosting that ranks the columns
_JUMP, _FAR_BETTER = 4.0, 2.0  # to go first: over the chi-square of noise, and times its rival's
_AFFORDABLE, _ALWAYS_AFFORDABLE = 1e9, 50  # the most n k^2 to spend, and a k that is never too many
_SPARE = 1.5  # candidates that are looked at, at most, for each that is affordable
_POOL, _ROWS_PER_POOLED = 400, 3  # candidates that are looked at: these, or one for so many rows
_LEAST_PRICE = 1e-3  # of an ordinary column's, for one that the treatment's residual barely touches
_IN_ONE_CLUSTER = 0.85  # of a column's variation; a dummy among G equal clusters has 1 - 1 / G
_AT_ONCE = 100_000  # values multiplied at a time, which keeps them in the cache
ROWS_PER_COLUMN = 4  # at least, where only some of the rows fit the columns
_TIED = 1 - 1e-9  # columns that score alike go in together, so that their order does not matter


def guard(treatments: Sequence[LassoFit], most: float = inf, thrift: float = 1.0) -> Flags:
    """The columns that the treatments' lassos selected, and those that the guard adds.

    They are all for one regression, so each treatment pays for the others' too. A caller may set
    the `most` columns that it can bear. `thrift` multiplies what is spent without any evidence.
    """
    count = len(treatments)
    return np.asarray(np.any(list(guard_each(treatments, count, most / count, thrift)), axis=0))


def guard_each(
    fits: Sequence[LassoFit], sharing: int = 1, most: float = inf, thrift: float = 1.0
) -> Iterator[Flags]:
    """The same for each fit on its own."""
    sample = fits[0].sample
    free = max(sample.n - sample.absorbed, 1)
    shared = _Pool(sample, np.flatnonzero(np.any([fit.candidates for fit in fits], axis=0)))
    affordable = max(sqrt(_AFFORDABLE / free), _ALWAYS_AFFORDABLE)
    size = int(min(max(_POOL, free / _ROWS_PER_POOLED), _SPARE * affordable))
    for fit in fits:
        room = min(most, affordable, CROWDED * free / sharing - fit.selected.sum())
        pool = shared if len(shared.columns) <= size else _Pool.strongest(fit, size)
        chosen = fit.selected.copy()
        chosen[_choose(fit, pool, free, sharing, int(room), thrift)] = True
        yield chosen


class _Pool:
    """The candidates that are looked at."""

    def __init__(self, sample: Resample, columns: Ints) -> None:
        self.sample, self.columns = sample, columns

    @classmethod
    def strongest(cls, fit: LassoFit, size: int) -> "_Pool":
        """Those selected, and those most correlated with the residual."""
        sample, unused = fit.sample, fit.candidates & ~fit.selected
        pull = np.abs(sample.design.values @ (fit.residual() * sample.times))[unused]
        pull /= fit.spreads[unused]
        unused[unused] = pull >= _TIED * np.sort(pull)[-size:].min(initial=inf)
        return cls(sample, np.flatnonzero(unused | fit.selected))

    @cached_property
    def values(self) -> Floats:
        return self.sample.values(self.columns)

    @cached_property
    def lengths(self) -> Floats:
        return np.maximum(squares(self.values), TINY)

    @cached_property
    def gram(self) -> Floats:
        return self.values @ self.values.T

    @cached_property
    def spread_out(self) -> Flags:
        """False for a column that lies in one cluster, as its dummy does.

        A cluster's own level is noise that the standard error allows for. Nothing in the data can
        tell it from a confounder, and enough such dummies would remove the comparison group.
        """
        dependence, times = self.sample.design.dependence, np.maximum(self.sample.times, 1)
        if not dependence.clustered:
            return np.ones(len(self.columns), bool)
        largest = [dependence.totals(block**2 / times).max(axis=1) for block in self._blocks]
        return np.asarray(np.concatenate(largest) < _IN_ONE_CLUSTER * self.lengths)

    @property
    def _blocks(self) -> list[Floats]:
        values = self.values
        return np.array_split(values, min(len(values), 1 + values.size // _AT_ONCE))

    def chances(self, residual: Floats, free: float) -> Floats:
        """The R-squared that each column would have with a residual by chance.

        Its inverse is their effective number of observations: about the rows or, if both vary
        only between clusters, the clusters.
        """
        dependence = self.sample.design.dependence
        each = residual / np.sqrt(np.maximum(self.sample.times, 1))  # a copy is another row
        variances = np.concatenate([dependence.variances(block * each) for block in self._blocks])
        chances = variances / self.lengths / (residual @ residual)
        return np.asarray(np.maximum(chances, _LEAST_PRICE / free))


@record
class _Step:
    column: int
    spent: float  # so far
    excess: float  # of its chi-square over what noise would give
    ends: bool  # false if the next column is tied with it


def _choose(
    fit: LassoFit, pool: _Pool, free: float, sharing: int, most: int, thrift: float
) -> Ints:
    """The columns to add: the first steps of a walk, as many as its evidence is worth."""
    unused, sample = fit.candidates & ~fit.selected, fit.sample
    residual, count = fit.residual() * np.sqrt(sample.times), int(unused.sum())
    if most < 1 or not count or residual @ residual <= VANISHED * sample.n:
        return pool.columns[:0]
    chances, offered = pool.chances(residual, free), unused[pool.columns]
    least = _SELECTED if fit.selected.any() else _LEAST * thrift
    if offered.sum() == count <= most and (1 + sharing) * chances[offered].sum() <= least:
        return pool.columns[offered & pool.spread_out]
    steps = list(_walk(fit, pool, residual, chances, free, sharing, most))
    taken = np.arange(1, len(steps) + 1)
    spread = np.sqrt(_STEP_VARIANCE * taken * (1 - _EXHAUSTED * taken / count))
    evidence = (np.cumsum([step.excess for step in steps]) / spread).max(initial=0.0)
    budget = np.interp(evidence, (_SOME_EVIDENCE, _CLEAR_EVIDENCE), (least, _MOST))
    ends = [k for k, step in enumerate(steps, 1) if step.ends and step.spent <= budget]
    added = [step.column for step in steps[: max(ends, default=0)]]
    return pool.columns[added]


def _walk(
    fit: LassoFit,
    pool: _Pool,
    residual: Floats,
    chances: Floats,
    free: float,
    sharing: int,
    most: int,
) -> Iterator[_Step]:
    """Add columns one by one, until the largest budget is spent.

    Boosting ranks them, as it wastes less than forward selection on many faint predictors. But it
    cannot see what only a difference of similar columns predicts, so a column that fits far better
    net of those already in goes first.
    """
    from scipy.special import ndtri

    gram, selected = pool.gram, np.flatnonzero(fit.selected[pool.columns]).tolist()
    count, open_ = int((fit.candidates & ~fit.selected).sum()), fit.candidates[pool.columns]
    by_chance = ndtri((np.arange(min(most, count)) + 0.56) / (count + 0.12) / 2) ** 2  # Gringorten
    moments, left, unexplained = pool.values @ residual, pool.lengths.copy(), residual @ residual
    pull, weights, floor = moments.copy(), 1 / (chances * pool.lengths), NEGLIGIBLE * pool.lengths
    factor, rank = np.empty((len(selected) + len(by_chance), len(gram))), 0

    def add(j: int) -> None:
        """One more row of a Cholesky factor."""
        nonlocal rank
        if left[j] > floor[j]:
            factor[rank] = row = (gram[j] - factor[:rank, j] @ factor[:rank]) / sqrt(left[j])
            moments[:] -= row * (moments[j] / sqrt(left[j]))
            left[:] -= row * row
            rank += 1
        open_[j] = False
        open_[:] &= left > floor

    for j in selected:
        add(j)
    open_[~pool.spread_out] = False
    spent, first, tied, whole = 0.0, 0.0, list[int](), unexplained
    for noise in by_chance.tolist():
        if not open_.any() or unexplained <= NEGLIGIBLE * whole:
            return
        gains = moments * moments / np.maximum(left, floor) * open_
        if not tied:
            ranks, fits = np.where(open_, pull * pull * weights, -1.0), gains / chances
            if fits.max() > max(_FAR_BETTER * fits[ranks.argmax()], (noise + _JUMP) * unexplained):
                ranks = fits
            tied = np.flatnonzero(ranks >= _TIED * ranks.max()).tolist()
        j = tied.pop()
        spent += chances[j] * (noise + sharing)
        first, share = first or spent, min(gains[j] / unexplained, 1 - NEGLIGIBLE)
        found = -log1p(-share) / chances[j] * (1 - rank / free)
        if spent > _MOST and spent > first:
            return
        excess = found - noise * (1 + _RENEWED * (spent - first))
        yield _Step(column=j, spent=spent, excess=excess, ends=not tied)
        unexplained -= gains[j]
        pull -= gram[j] * (_SHRINK * pull[j] / pool.lengths[j])
        add(j)
