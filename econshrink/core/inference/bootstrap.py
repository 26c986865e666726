"""Efron's (2014) bootstrap of anything: a method with its selection, a likelihood, a function."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import ceil
from typing import Any, Literal

import numpy as np

from econshrink.arrays import Floats, Ints, record
from econshrink.core import parallel
from econshrink.core.design.dependence import Dependence
from econshrink.core.design.design import Design
from econshrink.core.design.rank import squares
from econshrink.core.design.resample import Resample
from econshrink.engine.jit import compile_from_now
from econshrink.errors import ConvergenceError, DataError, EmptyDraw, check_count
from econshrink.limits import check_draws

from .estimate import Draw, Estimated, Method

SchemeName = Literal["pairs", "wild", "parametric"]  # the last two draw the outcome's noise

# Batches amortize the set-up, yet stay short enough to balance the jobs and to heed Ctrl-C.
_LEAST_BATCHES, _LONGEST_BATCH, _BATCH_VALUES = 4, 50, 100_000_000
_BOOKKEEPING = 8  # numbers' worth of memory that a draw takes besides its estimates
_SLOW_BATCH = 10  # for a statistic whose cost is unknown
_COUNTS_AT_ONCE = 10**6  # for the smoothed variance, whose memory must not grow with the draws


@record
class Scheme:
    """How draw k is made. It depends on the seed and on k alone."""

    dependence: Dependence
    seed: int
    name: SchemeName = "pairs"

    def picks(self, k: int) -> Ints:
        return self.dependence.draw(parallel.stream(self.seed, k))

    def rows(self, k: int) -> tuple[Ints, Dependence]:
        """Draw k's rows, and how they depend on each other."""
        rows, dependence = self.dependence.expand(self.picks(k))
        if not len(rows) or dependence.units() < 2:  # two ways may have few cells in common
            raise EmptyDraw
        return rows, dependence

    def multipliers(self, k: int) -> Floats:
        """What draw k gives each row, cluster or block: its count, or the factor on its noise."""
        if self.name == "pairs":
            return np.bincount(self.picks(k), minlength=self._units).astype(float)
        normal = parallel.stream(self.seed, k).standard_normal(self._units)
        return np.sign(normal) if self.name == "wild" else normal

    @cached_property
    def _units(self) -> int:
        return int(self.dependence.totals(np.zeros((1, self.dependence.n))).shape[1])


@record
class Draws:
    """The estimates in each bootstrap sample, NaN where it failed."""

    scheme: Scheme
    params: Floats
    inclusion: Floats  # by column, among the draws that succeeded
    failures: list[str]  # why each draw has no estimate, or ""

    @property
    def good(self) -> Ints:
        return np.flatnonzero([not failure for failure in self.failures])

    def smoothed_variance(self, influence: Floats | None, by_absence: bool = False) -> Floats:
        """The variance of the mean of the draws: the sum of its squared covariances with counts.

        Taken literally, that sum is mostly Monte Carlo noise unless draws far outnumber rows. So
        each draw's linear part (counts times `influence`, the full fit's), whose covariances are
        known, is taken out first, and the noise in the remainder is subtracted. Counts are drawn
        again from the seed, a few at a time.

        `by_absence` compares the draws that lack a unit with the rest (the jackknife after the
        bootstrap). That is the same for a smooth statistic, and right also for one that a second
        copy of a row moves less than the first.
        """
        scheme, good, params = self.scheme, self.good, self.params[self.good]
        if influence is None:
            influence = np.zeros((params.shape[1], scheme.dependence.n))
        linear = scheme.dependence.totals(influence)
        linear = linear - linear.mean(axis=1, keepdims=True)
        units, picked = linear.shape[1], len(scheme.picks(0))
        remainder, cross, times = params - params.mean(axis=0), 0 * linear, np.zeros(units)
        absent = (1 - 1 / units) ** picked
        step = max(_COUNTS_AT_ONCE // units, 1)
        for part in (slice(low, low + step) for low in range(0, len(good), step)):
            counts = np.array([scheme.multipliers(k) for k in good[part]])
            remainder[part] -= counts @ linear.T
            counts = (counts > 0) / absent if by_absence else counts
            cross += remainder[part].T @ counts
            times += counts.sum(axis=0)
        cross -= np.outer(remainder.mean(axis=0), times)
        covariances = linear * (picked / units) + cross / (len(good) - 1)
        spread = units * (1 - absent) / absent if by_absence else picked * (1 - 1 / units)
        noise = spread * remainder.var(axis=0, ddof=1) / (len(good) - 1)
        return np.asarray((squares(covariances) - noise) * (units / picked))


class Statistic(ABC):
    """Something that can be computed in each draw of a scheme."""

    @property
    def batch(self) -> int:
        """The most draws to hand a job at once."""
        return _SLOW_BATCH

    @abstractmethod
    def draw(self, scheme: Scheme, k: int) -> Estimated: ...

    def draws(self, scheme: Scheme, numbers: range) -> Sequence[Estimated]:
        return [self.attempt(scheme, k) for k in numbers]

    def attempt(self, scheme: Scheme, k: int) -> Draw:
        """Make one draw. If the data defeat it, it has failed."""
        try:
            found = self.draw(scheme, k)
        except (DataError, ConvergenceError) as error:
            return _failed(error)
        return Draw(params=found.params, selected=found.selected, failure=found.failure)


def _failed(error: Exception) -> Draw:
    sentence = str(error).rstrip(".")
    return Draw(failure=getattr(error, "reason", sentence[:1].lower() + sentence[1:]))


def run_draws(
    statistic: Statistic, scheme: Scheme, size: int, reps: int, n_jobs: int | None
) -> Draws:
    """Compute a statistic of `size` numbers in each of `reps` draws."""
    check_draws("reps", reps, 2, size + _BOOKKEEPING)
    check_count("seed", scheme.seed, 0)
    count = _LEAST_BATCHES * ceil(reps / (_LEAST_BATCHES * statistic.batch))
    step = ceil(reps / count)
    batches = [range(low, min(low + step, reps)) for low in range(0, reps, step)]
    shared, sizes = (statistic, scheme, size), list(map(len, batches))
    parts = parallel.run(_batch, shared, batches, n_jobs, label="bootstrap", sizes=sizes)
    failures = [why for _, _, each in parts for why in each]
    inclusion = np.asarray(sum(times for _, times, _ in parts) / max(failures.count(""), 1))
    params = np.concatenate([each for each, _, _ in parts])
    return Draws(scheme=scheme, params=params, inclusion=inclusion, failures=failures)


def _batch(
    statistic: Statistic, scheme: Scheme, size: int, numbers: range
) -> tuple[Floats, Any, list[str]]:
    """Return some draws' estimates, how often each column was selected, and the failures."""
    compile_from_now()
    draws, params = statistic.draws(scheme, numbers), np.full((len(numbers), size), np.nan)
    good = [i for i, draw in enumerate(draws) if not draw.failure]
    for i in good:
        params[i] = draws[i].params
    return params, np.sum([draws[i].selected for i in good], axis=0), [d.failure for d in draws]


class Redo(Statistic):
    """A method, redone on counts over the one design where that is exact, and otherwise afresh."""

    def __init__[Found: Estimated](
        self, method: Method[Found], design: Design, full: Found
    ) -> None:
        self.method: Method[Any] = method
        self.design, self.fast_path = design, method.fast_path(design, full)
        self.countable = design.countable if method.takes_counts else None
        if self.countable:  # make its single-precision copy now, once for all jobs
            self.countable.data(resampled=True)

    @property
    def batch(self) -> int:
        most = min(max(_BATCH_VALUES // self.design.values.size, 1), _LONGEST_BATCH)
        return most if self.fast_path else 1

    def _resample(self, scheme: Scheme, k: int) -> Resample:
        """Draw k as counts, unless it leaves new singletons to drop."""
        effects = self.design.effects
        if self.countable and (counts := scheme.dependence.counts(scheme.picks(k))) is not None:
            ways = effects.codes if effects and effects.drop_singletons else ()
            if not any((np.bincount(way, counts) == 1).any() for way in ways):
                return Resample(self.countable, counts.astype(float))
        return Resample(self.design.take(*scheme.rows(k)))

    def draw(self, scheme: Scheme, k: int) -> Estimated:
        found: Estimated = self.method.estimate(self._resample(scheme, k))
        return found

    def draws(self, scheme: Scheme, numbers: range) -> Sequence[Estimated]:
        if self.fast_path is None:
            return super().draws(scheme, numbers)
        counts, counted, found = (
            np.empty((len(numbers), self.design.n)),
            list[int](),
            dict[int, Draw | None](),
        )
        for k in numbers:
            try:
                sample = self._resample(scheme, k)
            except (DataError, ConvergenceError) as error:
                found[k] = _failed(error)
                continue
            if sample.counts is None:
                (found[k],) = self.fast_path(sample.design, None)
            else:
                counts[len(counted)] = sample.counts
                counted.append(k)
        if counted and self.countable:
            together = self.fast_path(self.countable, counts[: len(counted)])
            found.update(zip(counted, together, strict=True))
        return [found[k] or self.attempt(scheme, k) for k in numbers]
