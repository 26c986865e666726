"""Absorbs several large fixed effects whose levels are well connected, as in gravity models.

The largest effect is taken out by its means, and conjugate gradients solve for the others.
"""

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core import parallel
from econshrink.engine.levels import level_sums, reduced_product, subtract_levels

_MOST_STEPS = 40  # three-way gravity takes about 20. Past this, a preconditioner repays its cost.
_ABSENT = 1e-13  # share of a level's weight that the largest effect leaves, by rounding


class Conjugate:
    def __init__(self, codes: Ints, levels: Ints, weights: Floats, tolerance: float) -> None:
        first, largest = levels.cumsum() - levels, int(levels.argmax())
        order = np.r_[largest, np.delete(np.arange(len(levels)), largest)]
        self.codes = np.ascontiguousarray(codes[order] + first[order, None], np.uint32)
        self.weights, self.tolerance, self.gave_up = np.array(weights), tolerance, False
        self.large = slice(first[largest], first[largest] + levels[largest])
        totals, left = np.empty((2, levels.sum()))
        level_sums(np.ones(len(weights)), self.weights, self.codes, totals)
        self.means = np.zeros(len(totals))  # turns the largest effect's sums into its means
        self.means[self.large] = 1 / totals[self.large]
        level_sums(1 - weights * self.means[self.codes[0]], self.weights, self.codes, left)
        self.scales = 1 / np.where(left > _ABSENT * totals, left, np.inf)
        self.scales[self.large] = 0.0

    def absorb(self, values: Floats, estimates: Floats) -> bool:
        """Write each row's effects and, if all were found, remove them from it in place."""

        def between(low: int, high: int) -> None:
            for row, found in zip(values[low:high], estimates[low:high], strict=True):
                if not self.gave_up and not self._solve(row, found):
                    self.gave_up = True

        parallel.share(between, 0, len(values), _MOST_STEPS * values.size)
        for row, found in () if self.gave_up else zip(values, estimates, strict=True):
            subtract_levels(row, self.codes, found)
        return not self.gave_up

    def _solve(self, values: Floats, found: Floats) -> bool:
        work, (gradient, image) = values.copy(), np.empty((2, len(found)))
        level_sums(work, self.weights, self.codes[:1], found)
        found *= self.means
        subtract_levels(work, self.codes[:1], found)
        level_sums(work, self.weights, self.codes, gradient)
        direction, enough = gradient * self.scales, self.tolerance**2 * (work**2 @ self.weights)
        size = gradient @ direction
        for _ in range(_MOST_STEPS):
            if size <= enough:
                return True
            reduced_product(direction, self.weights, self.codes, self.means, work, image)
            image[self.large] = 0.0
            step = size / (direction @ image)
            found += step * direction
            gradient -= step * image
            steepest, before = gradient * self.scales, size
            size = gradient @ steepest
            direction = steepest + size / before * direction
        return False
