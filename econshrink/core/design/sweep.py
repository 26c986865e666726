"""Absorbs fixed effects without iterating, where all but one have few levels, as years do.

The largest effect is taken out by its means. That leaves a small system for the others.
"""

from itertools import product

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core import parallel
from econshrink.engine.levels import level_sums, subtract_levels

_MOST_LEVELS = 250  # in the small system
_CELLS_PER_ROW, _FEW_CELLS = 8, 100_000  # in the table of the largest effect against the others
# A direction's share that the largest effect leaves is rounding error below the first of these, and
# is known to all digits that matter above the second.
_ABSENT, _ACCURATE = 1e-12, 1e-5
_AT_ONCE = 100_000  # values, which stay in the cache between the two passes


class Sweep:
    def __init__(self, codes: Ints, levels: Ints, weights: Floats) -> None:
        first, largest = levels.cumsum() - levels, int(levels.argmax())
        self.codes, self.weights = (codes + first[:, None]).astype(np.uint32), np.array(weights)
        self.large = slice(first[largest], first[largest] + levels[largest])
        self.small = np.delete(np.arange(levels.sum()), self.large)
        self.totals, k = np.bincount(codes[largest], weights), len(self.small)
        others = np.searchsorted(self.small, np.delete(self.codes, largest, axis=0))

        def table(rows: Ints, size: int, columns: Ints) -> Floats:
            sums = np.bincount(rows * k + columns, weights, size * k)
            return np.asarray(sums.reshape(size, k), float)

        own, cells = np.zeros((k, k)), np.zeros((len(self.totals), k))
        for way in others:
            cells += table(codes[largest], len(cells), way)
        for a, b in product(others, others):
            own += table(a, k, b)
        self.shares, size = cells / self.totals[:, None], np.sqrt(own.diagonal())
        left, turn = np.linalg.eigh((own - cells.T @ self.shares) / size / size[:, None])
        kept = turn[:, left > _ABSENT] / size[:, None]
        self.inverse = kept / left[left > _ABSENT] @ kept.T
        self.accurate = not ((left > _ABSENT) & (left < _ACCURATE)).any()

    @classmethod
    def of(cls, codes: Ints, levels: Ints, weights: Floats) -> Sweep | None:
        """None if the small system would be large, or ill conditioned."""
        k = levels.sum() - levels.max()
        if k > _MOST_LEVELS or k * levels.max() > _CELLS_PER_ROW * len(weights) + _FEW_CELLS:
            return None
        sweep = cls(codes, levels, weights)
        return sweep if sweep.accurate else None

    def absorb(self, values: Floats, estimates: Floats) -> None:
        """Remove the effects from each row of values, in place, and write what they were."""
        step = 1 + _AT_ONCE // values.shape[1]

        def between(low: int, high: int) -> None:
            for top in range(low * step, high * step, step):
                self._absorb(values[top : top + step], estimates[top : top + step])

        parallel.share(between, 0, -(-len(values) // step), values.size)

    def _absorb(self, values: Floats, found: Floats) -> None:
        for row, sums in zip(values, found, strict=True):
            level_sums(row, self.weights, self.codes, sums)
        small = (found[:, self.small] - found[:, self.large] @ self.shares) @ self.inverse
        found[:, self.small] = small
        found[:, self.large] = found[:, self.large] / self.totals - small @ self.shares.T
        for row, effects in zip(values, found, strict=True):
            subtract_levels(row, self.codes, effects)
