"""Efron's (2014) bootstrap of a whole pipeline, selection included."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core import parallel
from econshrink.core.design.dependence import Dependence
from econshrink.core.design.design import Design
from econshrink.errors import ConvergenceError, DataError, check_count

UNCONVERGED = "the solver did not converge"
NO_FREEDOM = "no degrees of freedom were left"
COLLINEAR = (
    "a treatment or the outcome was constant, absorbed, or reproduced by the selected controls"
)


class Stalled(ConvergenceError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "The solver did not converge, so there is no estimate. Some columns may be almost, "
            "but not exactly, collinear: centre variables before taking powers, or raise lam."
        )


class Separation(DataError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "Separation: columns without a penalty (the intercept, `always`, those of weight zero, "
            "or all if lam is zero) predict some outcomes perfectly, so their coefficients would "
            "be infinite. Penalize those columns, or drop them and the rows that they predict."
        )


class Estimates(NamedTuple):
    """What a pipeline returns, with a leading axis for the resample."""

    params: Floats
    selected: Flags  # by column of the design
    failures: list[str]  # why there is no estimate, or ""


class Pipeline(ABC):
    """An estimator with all its choices made, ready to run on any resample."""

    takes_counts: ClassVar[bool] = True  # or else each draw's rows are prepared afresh

    @property
    def batched(self) -> bool:
        """Whether a resample costs about as little as a few passes over the data."""
        return False

    @abstractmethod
    def size(self, design: Design) -> int:
        """How many numbers it estimates."""

    @abstractmethod
    def once(self, design: Design, counts: Floats | None) -> Estimates:
        """Run on the full sample, or on one resample."""

    def __call__(self, design: Design, counts: Floats | None) -> Estimates:
        """Run on the full sample, or on each row of counts. One that the data defeat has failed."""
        answers = []
        for row in [None] if counts is None else counts:
            try:
                answers.append(self.once(design, row))
            except (DataError, ConvergenceError) as error:
                why = str(error).partition(":")[0].lower()
                answers.append(
                    Estimates(
                        np.full((1, self.size(design)), np.nan),
                        np.zeros((1, len(design.scale)), bool),
                        [UNCONVERGED if isinstance(error, Stalled) else why],
                    )
                )
        params, selected, failures = zip(*answers, strict=True)
        return Estimates(np.vstack(params), np.vstack(selected), [each[0] for each in failures])


@dataclass(frozen=True, eq=False)
class Draws:
    """The estimates in each bootstrap sample, NaN where it failed."""

    params: Floats
    inclusion: Floats  # by column, among the draws that succeeded
    failures: list[str]
    dependence: Dependence
    seed: int
    method: str = "pairs"  # or "wild" or "parametric", which draw the outcome's noise

    @property
    def good(self) -> Ints:
        return np.flatnonzero([not failure for failure in self.failures])

    def picks(self, k: int) -> Ints:
        return self.dependence.draw(parallel.stream(self.seed, k))

    def multipliers(self, k: int) -> Floats:
        """What draw k gives each row, cluster or block: its count, or the factor on its noise."""
        if self.method == "pairs":
            return np.bincount(self.picks(k), minlength=self._units).astype(float)
        normal = parallel.stream(self.seed, k).standard_normal(self._units)
        return np.sign(normal) if self.method == "wild" else normal

    @cached_property
    def _units(self) -> int:
        return int(self.dependence.totals(np.zeros((1, self.dependence.n))).shape[1])

    def smoothed_variance(self, influence: Floats | None) -> Floats:
        """The variance of the mean of the draws: the sum of its squared covariances with counts.

        Taken literally, that sum is mostly Monte Carlo noise unless draws far outnumber rows. So
        each draw's linear part (counts times `influence`, the full fit's), whose covariances are
        known, is taken out first, and the noise in the remainder is subtracted. Counts are drawn
        again from the seed, a few at a time.
        """
        good, params = self.good, self.params[self.good]
        if influence is None:
            influence = np.zeros((params.shape[1], self.dependence.n))
        linear = self.dependence.totals(influence)
        linear = linear - linear.mean(axis=1, keepdims=True)
        units, picked = linear.shape[1], len(self.picks(0))
        remainder, cross, times = (
            params - params.mean(axis=0),
            np.zeros_like(linear),
            np.zeros(units),
        )
        for part in np.array_split(
            np.arange(len(good)), min(len(good), 1 + len(good) * units // 10**6)
        ):
            counts = np.array([self.multipliers(k) for k in good[part]])
            remainder[part] -= counts @ linear.T
            cross += remainder[part].T @ counts
            times += counts.sum(axis=0)
        cross -= np.outer(remainder.mean(axis=0), times)
        covariances = linear * (picked / units) + cross / (len(good) - 1)
        noise = picked * (1 - 1 / units) * remainder.var(axis=0, ddof=1) / (len(good) - 1)
        variance: Floats = ((covariances**2).sum(axis=1) - noise) * (units / picked)
        return variance


def bootstrap(
    pipeline: Pipeline, design: Design, reps: int, seed: int, n_jobs: int | None
) -> Draws:
    """Run the pipeline on `reps` resamples."""
    check_count("reps", reps, 2)
    check_count("seed", seed, 0)
    # Batches amortize the set-up, yet stay short enough to balance the jobs and to heed Ctrl-C.
    size = min(max(100_000_000 // design.size, 1), 50) if pipeline.batched else 1
    size = -(-reps // (4 * -(-reps // (4 * size))))
    batches = [range(low, min(low + size, reps)) for low in range(0, reps, size)]
    countable = design.countable if pipeline.takes_counts else None
    if countable:
        countable.data(resampled=True)  # this makes its single-precision copy, once for all jobs
    shared = pipeline, design, countable, seed
    parts = parallel.run(
        _batch, shared, batches, n_jobs, label="bootstrap", sizes=[len(b) for b in batches]
    )
    return collect(parts, design.dependence, seed)


def collect(
    parts: list[tuple[Floats, Ints, list[str]]], dependence: Dependence, seed: int
) -> Draws:
    """Join batches of estimates, times selected and failures."""
    failures = [failure for part in parts for failure in part[2]]
    times = np.sum([part[1] for part in parts], axis=0)
    params = np.concatenate([part[0] for part in parts])
    return Draws(params, times / max(failures.count(""), 1), failures, dependence, seed)


def _batch(
    pipeline: Pipeline, design: Design, countable: Design | None, seed: int, draws: range
) -> tuple[Floats, Ints, list[str]]:
    """Run draws as counts over the one design where that is exact, and otherwise afresh."""
    dependence, counts = design.dependence, np.empty((len(draws), design.n))
    counted: list[int] = []
    answers = []
    for i, k in enumerate(draws):
        picks = dependence.draw(parallel.stream(seed, k))
        times = dependence.counts(picks) if countable else None
        if times is None or _loses_singletons(design, times):
            answers.append(([i], pipeline(design.take(*dependence.expand(picks)), None)))
        else:
            counts[len(counted)] = times
            counted.append(i)
    if countable and counted:
        answers.append((counted, pipeline(countable, counts[: len(counted)])))
    order = np.argsort([i for places, _ in answers for i in places])
    params = np.concatenate([answer.params for _, answer in answers])[order]
    selected = np.concatenate([answer.selected for _, answer in answers])[order]
    failures = np.concatenate([answer.failures for _, answer in answers])[order]
    params[failures != ""] = np.nan
    return params, selected[failures == ""].sum(axis=0), failures.tolist()


def _loses_singletons(design: Design, times: Ints) -> bool:
    effects = design.effects
    if effects is None or not effects.drop_singletons:
        return False
    return any((np.bincount(way, times) == 1).any() for way in effects.codes)
