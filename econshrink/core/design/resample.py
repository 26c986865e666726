"""Some rows of a design, as counts: a draw, a fold, or all that a fold leaves."""

from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core import parallel

from .design import Design

SMALL = 400  # up to this many columns, a working set saves less than it costs
_MOST_CROSSED, _MOST_SPARSE_CROSSED = 6000, 1500


@dataclass(eq=False)
class Resample:
    """A design and row counts; None stands for the full sample."""

    design: Design
    counts: Floats | None = None
    _parent: "tuple[Resample, Resample] | None" = None  # this is the first less the second
    _parts: "list[Resample]" = field(default_factory=list)  # or the sum of these
    splits: dict[Any, Any] = field(default_factory=dict)  # kept, for equations to share

    @cached_property
    def times(self) -> Floats:
        return np.ones(self.design.n) if self.counts is None else self.counts

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(self.times)

    @cached_property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.times @ self.design.weights)

    def within(self, mask: Flags) -> "Resample":
        return Resample(self.design, self.times * mask)

    def without(self, part: "Resample") -> "Resample":
        return Resample(self.design, self.times - part.times, (self, part))

    def folds(self, labels: Ints) -> "list[tuple[Resample, Resample]]":
        """Return (training, test) pairs. Their Gram matrices cost one pass over the rows in all."""
        self._parts = [self.within(labels == label) for label in np.unique(labels[self.rows])]
        whole = Resample(self.design, self.counts, None, self._parts)  # not self: no cycle
        return [(whole.without(part), part) for part in self._parts]

    @cached_property
    def cross(self) -> Floats:
        """Sums of products of the variables, and then of the basis."""
        if self._parts:
            return np.asarray(sum(part.cross for part in self._parts))
        if self._parent:
            return self._parent[0].cross - self._parent[1].cross
        design, m = self.design, len(self.design.scale)
        if design.sparse:
            return design.sparse.cross(self.times)
        if self.counts is None:  # the basis is projected out already
            cross = np.eye(m + len(design.basis))
            cross[:m, :m] = design.columns @ design.columns.T
            return cross
        cross = np.zeros((m + len(design.basis),) * 2)
        for rows in np.array_split(self.rows, 1 + len(self.rows) * m // 2_000_000):
            block = np.vstack([design.columns.take(rows, axis=1), design.basis.take(rows, axis=1)])
            if self.counts[rows].max(initial=1) != 1:
                block *= np.sqrt(self.counts[rows])
            cross += block @ block.T
        return cross

    @property
    def crossable(self) -> bool:
        m = len(self.design.scale)
        if self.design.sparse:
            return m <= _MOST_SPARSE_CROSSED
        return self.design.outcome is None and m <= min(max(self.design.n, SMALL), _MOST_CROSSED)

    def prepare(self, n_jobs: int | None) -> None:
        """Cross the folds ahead of the fits that share them."""
        if self.crossable and self._parts and "cross" not in vars(self._parts[0]):
            crossed = parallel.run(attrgetter("cross"), (), self._parts, n_jobs)
            for part, cross in zip(self._parts, crossed, strict=True):
                part.cross = cross

    def error(self, target: int, coef: Floats, on_basis: Floats) -> Floats:
        """The mean squared error, or mean deviance, on these rows, for each row of coef."""
        if "cross" not in vars(self):
            return self.design.deviance(target, coef, on_basis, self.times) / self.total
        combined = np.hstack([coef, on_basis])
        combined[:, target] = -1.0
        squares = np.maximum(
            np.einsum("ij,ij->i", combined @ self.cross, combined), 1e-14 * self.total
        )
        return np.asarray(squares * self.design.unit(target) ** 2 / self.total)
