"""How rows depend on each other: the one source of sandwiches and bootstrap draws."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil
from typing import ClassVar

import numpy as np

from econshrink.arrays import TINY, Floats, Ints, record

from .rank import NEGLIGIBLE, squares


def group_sums(scores: Floats, codes: Ints) -> Floats:
    """Add up each row of scores within groups coded 0, 1, ..."""
    sums = [np.bincount(codes, row) for row in scores]
    return np.array(sums, dtype=float).reshape(len(scores), codes.max() + 1)


def recode(labels: Ints) -> Ints:
    """Number distinct integer labels 0, 1, ..., keeping their order."""
    return np.unique(labels, return_inverse=True)[1].astype(np.int64, copy=False)


def _count_runs(starts: Ints, counts: Floats | None) -> float:
    """How many runs of rows, such as clusters, a resample holds some of, copies included."""
    if counts is None:
        return len(starts) - 1
    return float(np.maximum.reduceat(counts, starts[:-1]).sum())


def rows_of(starts: Ints, picks: Ints) -> tuple[Ints, Ints]:
    """The rows of the picked runs, and which pick each belongs to."""
    sizes = np.diff(starts)[picks]
    codes = np.repeat(np.arange(len(picks)), sizes)
    return np.arange(len(codes)) + (starts[picks] - np.cumsum(sizes) + sizes)[codes], codes


@record
class Dependence:
    """Independent rows. Scores have a row for each quantity and a column for each observation."""

    n: int
    part: ClassVar[str] = "row"
    clustered: ClassVar[bool] = False
    serial: ClassVar[bool] = False

    @property
    def groups(self) -> Ints:
        """Cluster codes, a row for each way of clustering."""
        return np.empty((0, self.n), np.int64)

    @property
    def parts(self) -> Sequence[Ints | None]:
        """Codes of the clusters in each way, or of the periods. None stands for single rows."""
        return list(self.groups[:2]) or [None]

    @property
    def lags(self) -> int:
        return 0

    @property
    def periods(self) -> Ints:
        """Each row's, if rows are correlated through time."""
        return np.empty(0, np.int64)

    @property
    def consecutive(self) -> bool:
        """Whether each row is the period after the last."""
        return False

    @property
    def dependent(self) -> bool:
        return self.clustered or self.serial

    def units(self, counts: Floats | None = None) -> float:
        """How many independent pieces a resample has."""
        return self.n if counts is None else float(counts.sum())

    def factor(self, scores: Floats) -> Floats:
        """Sums of scores to be treated as independent, as a multiplier bootstrap needs."""
        return self.totals(scores)

    def terms(self, scores: Floats) -> list[Floats]:
        """The factor of each sandwich that `readings` combines."""
        return [self.factor(scores)]

    def meat(self, scores: Floats) -> Floats:
        """The variance of the scores' sum."""
        return one_matrix(readings([each @ each.T for each in self.terms(scores)]))

    def variances(self, scores: Floats) -> Floats:
        """The diagonal of the meat."""
        return np.asarray(np.max(readings([squares(each) for each in self.terms(scores)]), axis=0))

    def totals(self, scores: Floats) -> Floats:
        """Scores added up within each thing that a draw may pick."""
        return scores

    def draw(self, rng: np.random.Generator) -> Ints:
        """Pick one bootstrap sample's rows, clusters or blocks."""
        return rng.integers(self.n, size=self.n)

    def counts(self, picks: Ints) -> Ints | None:
        """How often a draw holds each row, or None if counts cannot describe it."""
        return np.bincount(picks, minlength=self.n)

    def expand(self, picks: Ints) -> tuple[Ints, Dependence]:
        """A draw's rows, and how they depend on each other."""
        return picks, self

    def subset(self, rows: Ints) -> Dependence:
        """The dependence among some of the rows, given in rising order."""
        return Dependence(n=len(rows))


@record
class Clustered(Dependence):
    """Rows are independent across clusters. The codes are sorted."""

    codes: Ints
    part: ClassVar[str] = "cluster"
    clustered: ClassVar[bool] = True

    @property
    def groups(self) -> Ints:
        return self.codes[None]

    @cached_property
    def starts(self) -> Ints:
        """Each cluster's first row, and then n."""
        return np.searchsorted(self.codes, np.arange(self.codes[-1] + 2))

    def units(self, counts: Floats | None = None) -> float:
        return _count_runs(self.starts, counts)

    def totals(self, scores: Floats) -> Floats:
        return np.add.reduceat(scores, self.starts[:-1], axis=1)

    def draw(self, rng: np.random.Generator) -> Ints:
        return rng.integers(len(self.starts) - 1, size=len(self.starts) - 1)

    def counts(self, picks: Ints) -> Ints | None:
        return np.bincount(picks, minlength=len(picks))[self.codes]

    def expand(self, picks: Ints) -> tuple[Ints, Dependence]:
        rows, codes = rows_of(self.starts, picks)  # a cluster drawn twice is two clusters
        return rows, Clustered(n=len(rows), codes=codes)

    def subset(self, rows: Ints) -> Dependence:
        return Clustered(n=len(rows), codes=recode(self.codes[rows]))


@record
class TwoWay(Clustered):
    """Rows are independent if they share neither cluster (Cameron, Gelbach and Miller, 2011)."""

    second: Ints

    @cached_property
    def groups(self) -> Ints:
        both = recode(self.codes * (self.second.max(initial=0) + 1) + self.second)
        return np.array([self.codes, self.second, both])

    @cached_property
    def sizes(self) -> tuple[int, int]:
        return int(self.codes[-1]) + 1, int(self.second.max()) + 1

    def units(self, counts: Floats | None = None) -> float:
        return min(super().units(counts), self.sizes[1])

    def totals(self, scores: Floats) -> Floats:
        return np.hstack([super().totals(scores), group_sums(scores, self.second)])

    def terms(self, scores: Floats) -> list[Floats]:
        return [group_sums(scores, codes) for codes in self.groups]

    def draw(self, rng: np.random.Generator) -> Ints:
        """Owen's (2007) pigeonhole bootstrap: each way is resampled on its own."""
        first, second = self.sizes
        ways = rng.integers(first, size=first), first + rng.integers(second, size=second)
        return np.concatenate(ways)

    def counts(self, picks: Ints) -> Ints | None:
        return None

    def expand(self, picks: Ints) -> tuple[Ints, Dependence]:
        first, second = self.sizes
        rows, drawn = super().expand(picks[:first])
        times = np.bincount(picks[first:] - first, minlength=second)
        copies = times[self.second[rows]]
        source = np.repeat(np.arange(len(rows)), copies)
        copy = np.arange(len(source)) - (np.cumsum(copies) - copies)[source]
        labels = self.second[rows[source]] * second + copy
        codes = recode(drawn.groups[0, source])
        return rows[source], TwoWay(n=len(source), codes=codes, second=recode(labels))

    def subset(self, rows: Ints) -> Dependence:
        return TwoWay(n=len(rows), codes=recode(self.codes[rows]), second=recode(self.second[rows]))


def readings(terms: Sequence[Floats]) -> list[Floats]:
    """The estimates of a variance, of which the largest counts.

    Two ways give their sum less the intersection, which can be small or negative by chance, and
    each way alone (MacKinnon, Nielsen and Webb, 2024).
    """
    if len(terms) == 1:
        return list(terms)
    first, second, both = terms
    return [first + second - both, first, second]


def one_matrix(matrices: Sequence[Floats], variances: Floats | None = None) -> Floats:
    """A covariance with these variances, by default the largest, and the first's correlations.

    Negative eigenvalues are set to zero (Cameron, Gelbach and Miller, 2011).
    """
    if len(matrices) == 1:
        return matrices[0]
    largest = np.array([each.diagonal() for each in matrices], float).max(axis=0)
    errors = np.sqrt(largest if variances is None else variances)
    sizes, vectors = np.linalg.eigh(matrices[0] / np.outer(errors, errors).clip(TINY))
    factor = vectors * np.sqrt(np.maximum(sizes, NEGLIGIBLE))
    factor *= (errors / np.sqrt(squares(factor)))[:, None]
    return np.asarray(factor @ factor.T)


@record
class Serial(Dependence):
    """Rows are in time order, and correlated up to some lag (Newey and West, 1987).

    Rows of one period are added up first, which on a panel is Driscoll and Kraay's (1998) method.
    """

    most: int
    times: Ints
    part: ClassVar[str] = "period"
    serial: ClassVar[bool] = True

    @cached_property
    def consecutive(self) -> bool:
        return bool((self.times[1:] - self.times[:-1] == 1).all())

    @property
    def lags(self) -> int:
        return self.most

    @cached_property
    def periods(self) -> Ints:
        """From zero, with each gap cut to the least that no lag can cross."""
        if self.consecutive:
            return np.arange(self.n)
        return np.minimum(np.diff(self.times, prepend=self.times[0]), self.most + 1).cumsum()

    @cached_property
    def starts(self) -> Ints:
        """Each period's first row, and then n."""
        return np.flatnonzero(np.concatenate([[True], self.times[1:] > self.times[:-1], [True]]))

    @property
    def parts(self) -> Sequence[Ints | None]:
        if self.length == self.n:
            return [None]
        return [np.repeat(np.arange(self.length), np.diff(self.starts))]

    @property
    def length(self) -> int:
        """The number of periods that have a row."""
        return len(self.starts) - 1

    @property
    def block(self) -> int:
        """The length of the circular bootstrap's blocks."""
        return max(self.most + 1, ceil(round(self.length ** (1 / 3), 9)))  # a cube's root is whole

    def units(self, counts: Floats | None = None) -> float:
        return _count_runs(self.starts, counts)

    def _by_period(self, scores: Floats) -> Floats:
        return (
            scores if self.length == self.n else np.add.reduceat(scores, self.starts[:-1], axis=1)
        )

    def factor(self, scores: Floats) -> Floats:
        """Bartlett's weights are the autocovariances of a moving sum."""
        spaced = np.zeros((len(scores), self.periods[-1] + 1 + 2 * self.most))
        spaced[:, self.most + self.periods[self.starts[:-1]]] = self._by_period(scores)
        return _moving_sums(spaced, self.most + 1) / float(np.sqrt(self.most + 1))

    def totals(self, scores: Floats) -> Floats:
        sums = self._by_period(scores)
        return _moving_sums(np.hstack([sums, sums[:, : self.block - 1]]), self.block)

    def draw(self, rng: np.random.Generator) -> Ints:
        return rng.integers(self.length, size=ceil(self.length / self.block))

    def counts(self, picks: Ints) -> Ints | None:
        return None

    def expand(self, picks: Ints) -> tuple[Ints, Dependence]:
        """Blocks follow each other without a gap, and keep those within them."""
        picked = (picks[:, None] + np.arange(self.block)).ravel()[: self.length] % self.length
        if self.consecutive:
            return picked, self
        steps = np.diff(self.periods[self.starts[:-1]], prepend=-1)[picked]
        steps[:: self.block] = 1
        rows, places = rows_of(self.starts, picked)
        return rows, Serial(n=len(rows), most=self.most, times=steps.cumsum()[places])

    def subset(self, rows: Ints) -> Dependence:
        return Serial(n=len(rows), most=self.most, times=self.times[rows])


def _moving_sums(values: Floats, length: int) -> Floats:
    running: Floats = np.cumsum(np.hstack([np.zeros((len(values), 1)), values]), axis=1)
    return running[:, length:] - running[:, :-length]
