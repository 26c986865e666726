"""A design's variables: what dense and sparse ones can both do, and the dense kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from econshrink.arrays import AnyFloats, Flags, Floats, Ints, aligned, record
from econshrink.core import parallel
from econshrink.engine.columns import transpose

Picks = int | slice | Ints | Flags
Storage = tuple[Floats, AnyFloats, Ints, Any, Floats]  # the first five fields of the engine's Data

_BLOCK_ROWS, _BLOCK_VALUES = 2000, 2_000_000  # copied at a time, so that copies stay small
_WORTH_PICKING = 1 / 4  # share of the variables below which copying them beats a whole product


@record
class Variables(ABC):
    """A matrix with a row for each variable, and a column for each of n observations."""

    n: int

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many numbers a fit goes through."""

    @abstractmethod
    def __getitem__(self, picks: Picks) -> Floats:
        """Some variables as an array. As in numpy, it is a copy if the picks are an array."""

    @abstractmethod
    def __matmul__(self, vectors: Floats) -> Floats: ...

    @abstractmethod
    def combine(self, coef: Floats) -> Floats:
        """Return coef @ self, at the cost of the variables that coef uses."""

    @abstractmethod
    def combine_in_blocks(self, coef: Floats, rows: Ints) -> Iterator[tuple[slice, Ints, Floats]]:
        """Yield the same on some observations, in small blocks, each after its place."""

    @abstractmethod
    def moments(self, weights: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """Weighted sums of squares, and of products with the design's basis."""

    @abstractmethod
    def cross(self, counts: Floats | None, basis: Floats) -> Floats:
        """Sums of products of the variables, and then of the design's basis."""

    @abstractmethod
    def only(self, picks: Ints) -> DenseVariables: ...

    @abstractmethod
    def replaced(self, picks: Ints, values: Floats) -> Self: ...

    @abstractmethod
    def unweighted(self, rows: Ints, root: Floats) -> tuple[Any, Floats]:
        """Some observations over `root`, for `prepare`; and how much of the basis they hold."""

    @abstractmethod
    def storage(self, resampled: bool) -> Storage: ...


@record
class DenseVariables(Variables):
    padded: Floats  # each row ends in zeros, up to a whole cache line

    @property
    def size(self) -> int:
        return self.padded.size

    @cached_property
    def float32_columns(self) -> AnyFloats:
        """A copy in single precision, which pays when there are many passes over it."""
        single = aligned(len(self.padded), self.n, np.float32)
        single[:] = self.padded
        return single

    def storage(self, resampled: bool) -> Storage:
        single = self.float32_columns if resampled else np.empty((0, 0), np.float32)
        return self.padded, single, np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0)

    def __getitem__(self, picks: Picks) -> Floats:
        return np.asarray(self.padded[:, : self.n][picks])

    def __matmul__(self, vectors: Floats) -> Floats:
        return self[:] @ vectors

    def combine(self, coef: Floats) -> Floats:
        used = np.flatnonzero(np.atleast_2d(coef).any(axis=0))
        if len(used) > _WORTH_PICKING * len(self.padded):
            return coef @ self[:]
        return coef[..., used] @ self[used]

    def combine_in_blocks(self, coef: Floats, rows: Ints) -> Iterator[tuple[slice, Ints, Floats]]:
        used = np.flatnonzero(coef.any(axis=0))
        for block in np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS):
            yield slice(None), block, coef[:, used] @ self.padded[np.ix_(used, block)]

    def moments(self, weights: Floats, basis: Floats) -> tuple[Floats, Floats]:
        return np.einsum("ij,ij,j->i", self[:], self[:], weights), basis * weights @ self[:].T

    def cross(self, counts: Floats | None, basis: Floats) -> Floats:
        m = len(self.padded)
        if counts is None:  # the basis is projected out already
            cross = np.eye(m + len(basis))
            cross[:m, :m] = self.padded @ self.padded.T
            return cross
        cross, used = np.zeros((m + len(basis),) * 2), np.flatnonzero(counts > 0)
        for rows in np.array_split(used, 1 + len(used) * m // _BLOCK_VALUES):
            block = np.vstack([self.padded.take(rows, axis=1), basis.take(rows, axis=1)])
            if counts[rows].max(initial=1) != 1:
                block *= np.sqrt(counts[rows])
            cross += block @ block.T
        return cross

    def only(self, picks: Ints) -> DenseVariables:
        return DenseVariables(n=self.n, padded=self.padded[picks])

    def replaced(self, picks: Ints, values: Floats) -> Self:
        padded = aligned(len(self.padded), self.n)
        padded[:] = self.padded
        padded[picks, : self.n] = values
        return type(self)(n=self.n, padded=padded)

    def unweighted(self, rows: Ints, root: Floats) -> tuple[Floats, Floats]:
        padded = aligned(len(self.padded), len(rows))
        for old, line in zip(self[:], padded[:, : len(rows)], strict=True):
            np.divide(old[rows], root, out=line)
        return padded, np.zeros(1)


def stack(blocks: Sequence[tuple[Floats, Ints]], n: int) -> Floats:
    """Copy n rows of each matrix's columns into the padded rows that `prepare` takes."""
    out, top = aligned(sum(values.shape[1] for values, _ in blocks), n), 0
    for values, rows in blocks:
        part = out[top : top + values.shape[1]]
        top += len(part)
        by_row = len(part) > 1 and values.flags.c_contiguous
        copy = partial(_transpose if by_row else _copy, values, rows, part)
        parallel.share(copy, 0, n if by_row else len(part), part.size)
    return out


def _transpose(values: Floats, rows: Ints, out: Floats, low: int, high: int) -> None:
    frozen = values.view()
    frozen.flags.writeable = False  # one compiled version serves read-only input too
    transpose(frozen, rows, low, high, out)


def _copy(values: Floats, rows: Ints, out: Floats, low: int, high: int) -> None:
    if high - low > 1 and len(values) == len(rows) and (rows[1:] > rows[:-1]).all():
        out[low:high, : len(rows)] = values[:, low:high].T
    else:
        for line, column in zip(out[low:high], values[:, low:high].T, strict=True):
            line[: len(rows)] = column[rows]
