"""Fixed effects: absorbing them, counting them, and writing the small ones out as dummies."""

import os
from dataclasses import replace
from functools import cache, cached_property
from operator import itemgetter

import numpy as np
import within

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.errors import ConvergenceError

from .conjugate import Conjugate
from .dependence import recode
from .rank import ROUNDING, squares
from .sweep import Sweep

_EXACT, _MOST_ITERATIONS = 1e-11, 10_000  # far past any digit that a table shows
_RECOVERED = 1e-5  # far above the solver's error, and far below a random effect
_AT_ONCE = 4_000_000  # values in each call, which bounds the copies that it makes
_MOST_DUMMY_VALUES = 100_000_000  # 800 MB


@cache
def _solver_process() -> int:
    """The process in which the solver first ran, and started its threads."""
    return os.getpid()


def _require_own_threads() -> None:
    """A forked process inherits the solver's pool without its threads, and would wait for ever."""
    if _solver_process() != os.getpid():
        raise RuntimeError(
            "A forked process cannot absorb several fixed effects once its parent has done so. "
            'Start the workers with spawn, as in multiprocessing.get_context("spawn").Pool(), or '
            "with joblib's default backend."
        )


def without_singletons(codes: Ints) -> Flags:
    """Mark the rows that remain once no level of any effect has a single row."""
    keep = np.ones(codes.shape[1], bool)
    while True:
        alone = np.any([np.bincount(way, keep)[way] == 1 for way in codes], axis=0) & keep
        if not alone.any():
            return keep
        keep &= ~alone


def constant_within(values: Ints | Floats, groups: Ints) -> bool:
    """Whether each group's rows share one value."""
    home = np.empty(groups.max() + 1, values.dtype)
    home[groups] = values
    return np.array_equal(home[groups], values)


@record
class Effects:
    """Level codes 0, 1, ..., a row for each effect."""

    codes: Ints
    drop_singletons: bool

    @cached_property
    def levels(self) -> Ints:
        return np.asarray(self.codes.max(axis=1) + 1)

    @cached_property
    def rank(self) -> int:
        """Parameters absorbed. Exact for two effects; beyond that it may overcount a little."""
        return int(self.levels.sum() - sum(count for count, _ in self._redundant))

    @cached_property
    def rank_by_row(self) -> Floats:
        """The same, shared out among the rows that each parameter belongs to."""
        shared = [1 / np.bincount(way)[way] for way in self.codes]
        for (_, sets), way in zip(self._redundant, self._largest_first[1:], strict=True):
            rows = sets[self.codes[way]]
            shared.append(-1 / np.bincount(rows)[rows])
        return np.asarray(np.sum(shared, axis=0))

    @property
    def _largest_first(self) -> Ints:
        return np.argsort(-self.levels)

    @cached_property
    def _redundant(self) -> list[tuple[int, Ints]]:
        """An effect loses a level in each set that a larger one connects: their count and codes."""
        order = self._largest_first
        found = ([self._connected(b, a) for a in order[:i]] for i, b in enumerate(order) if i)
        return [max(each, key=itemgetter(0)) for each in found]

    def _connected(self, a: int, b: int) -> tuple[int, Ints]:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        size = self.levels[a] + self.levels[b]
        links = (self.codes[a], self.levels[a] + self.codes[b])
        graph = coo_array((np.ones(len(links[0]), bool), links), shape=(size, size))
        count, sets = connected_components(graph, directed=False)
        return int(count), sets[: self.levels[a]]

    def only(self, ways: Flags) -> Effects:
        """Some of the effects."""
        return self if ways.all() else replace(self, codes=self.codes[ways])

    def take(self, rows: Ints, copies: Ints | int = 0) -> Effects:
        """The effects on some of the rows. Different `copies` of a level become separate ones."""
        codes = self.codes[:, rows] + self.levels[:, None] * copies
        return replace(self, codes=np.array([recode(way) for way in codes]))

    def nested_in(self, clusters: Ints) -> Flags:
        """Which effects have every level inside one cluster."""
        return np.array([constant_within(clusters, way) for way in self.codes])

    def absorb(self, values: Floats, weights: Floats, tolerance: float = _EXACT) -> Floats:
        """Remove the effects from each row of values, in place, and return what they were."""
        estimates = np.empty((len(values), self.levels.sum()))
        if sweep := Sweep.of(self.codes, self.levels, weights):
            sweep.absorb(values, estimates)
            return estimates
        if Conjugate(self.codes, self.levels, weights, tolerance).absorb(values, estimates):
            return estimates
        _require_own_threads()
        uniform = weights.min() == weights.max()
        solver = within.Solver(self.codes.astype(np.uint32, "C").T, None if uniform else weights)
        options = within.LsmrOptions(tol=tolerance, maxiter=_MOST_ITERATIONS)
        step = max(_AT_ONCE // len(weights), 8)
        for low in range(0, len(values), step):
            solved = solver.solve_batch(np.ascontiguousarray(values[low : low + step]).T, options)
            if not all(solved.converged):
                raise ConvergenceError("The fixed effects could not be absorbed to full accuracy.")
            values[low : low + step], estimates[low : low + step] = solved.demeaned.T, solved.x.T
        return estimates

    def total(self, estimates: Floats, codes: Ints) -> Floats:
        """Add up the effects of rows that have these codes."""
        return np.asarray(
            estimates[codes + (self.levels.cumsum() - self.levels)[:, None]].sum(axis=0)
        )

    def identifies(self, codes: Ints) -> Flags:
        """Mark the other rows whose total is identified: where random effects are recovered."""
        if len(codes) == 1:
            return np.ones(codes.shape[1], bool)
        truth = np.random.default_rng(0).standard_normal(self.levels.sum())
        found = self.absorb(self.total(truth, self.codes)[None], np.ones(self.codes.shape[1]))[0]
        return np.abs(self.total(found - truth, codes)) < _RECOVERED

    def few(self, inner: Flags, most: int) -> bool:
        """Whether the effects outside `inner` are few enough to write out as dummies."""
        count = int(self.levels[~inner].sum())
        return count <= most and count * self.codes.shape[1] <= _MOST_DUMMY_VALUES

    def dummies(self, inner: Flags, weights: Floats) -> Floats:
        """Dummies of the effects outside `inner`, net of those inside, times the root weights."""
        count, n = self.levels[~inner].sum(), len(weights)
        values = np.zeros((count, n))
        first = np.cumsum(self.levels[~inner]) - self.levels[~inner]
        values[self.codes[~inner] + first[:, None], np.arange(n)] = 1.0
        before = values @ weights
        if count and inner.any():
            self.only(inner).absorb(values, weights)
        values *= np.sqrt(weights)
        adds = squares(values) > ROUNDING * before
        return values if adds.all() else values[adds]
