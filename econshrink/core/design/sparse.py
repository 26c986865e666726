"""Sparse variables, which are centred and projected only implicitly."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from econshrink.arrays import Floats, Ints, aligned, record
from econshrink.engine.columns import FOURTH, SCALE, SPREAD

from .standardize import Standardized, standardize_dense
from .variables import DenseVariables, Picks, Storage, Variables

_CANCELS = 1e-3  # share of its squares below which what is left of a variable is stored in full
_PASSES = 30  # over dense vectors in a fit, which cost as much as that many columns


@record
class SparseVariables(Variables):
    """Stands for the dense values ``matrix - parts.T @ basis``."""

    matrix: Any  # CSR, with sorted indices
    parts: Floats
    basis: Floats

    @property
    def size(self) -> int:
        return int(self.matrix.nnz + _PASSES * self.n)

    @cached_property
    def entries(self) -> tuple[Ints, Any, Floats]:
        """Where each variable's entries start, their rows, and their values."""
        matrix = self.matrix
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data

    def storage(self, resampled: bool) -> Storage:
        return aligned(0, self.n), np.empty((0, 0), np.float32), *self.entries

    def only(self, picks: Ints) -> DenseVariables:
        (starts, indices, entries), out = self.entries, aligned(len(picks), self.n)
        out[:, self.n :] = 0.0
        for row, j in zip(out, picks, strict=True):
            row[: self.n] = -self.parts[:, j] @ self.basis
            row[indices[starts[j] : starts[j + 1]]] += entries[starts[j] : starts[j + 1]]
        return DenseVariables(n=self.n, padded=out)

    def __getitem__(self, picks: Picks) -> Floats:
        wanted = np.arange(self.parts.shape[1])[picks]
        rows = self.only(np.atleast_1d(wanted))
        return np.ascontiguousarray(rows[:] if np.ndim(wanted) else rows[0])

    def __matmul__(self, vectors: Floats) -> Floats:
        return np.asarray(self.matrix @ vectors - self.parts.T @ (self.basis @ vectors))

    def combine(self, coef: Floats) -> Floats:
        used = np.flatnonzero(np.atleast_2d(coef).any(axis=0))
        own = coef[..., used]
        return np.asarray(own @ self.matrix[used] - own @ self.parts[:, used].T @ self.basis)

    def combine_in_blocks(self, coef: Floats, rows: Ints) -> Iterator[tuple[slice, Ints, Floats]]:
        for i, one in enumerate(coef):
            yield slice(i, i + 1), rows, self.combine(one)[None, rows]

    def moments(self, weights: Floats, basis: Floats) -> tuple[Floats, Floats]:
        weighted = basis * weights
        raw = (self.matrix @ weighted.T).T
        with_basis = raw - weighted @ basis.T @ self.parts
        squares = self.matrix.power(2) @ weights - ((raw + with_basis) * self.parts).sum(axis=0)
        return np.maximum(squares, 0.0), with_basis

    def cross(self, counts: Floats | None, basis: Floats) -> Floats:
        counts = np.ones(self.n) if counts is None else counts
        with_basis, gram = self.moments(counts, basis)[1], basis * counts @ basis.T
        rows = np.flatnonzero(counts)
        part = self.matrix[:, rows].multiply(np.sqrt(counts[rows])).tocsr()
        shift = self.parts.T @ (with_basis + gram @ self.parts / 2)
        own = (part @ part.T).toarray() - shift - shift.T
        return np.block([[own, with_basis.T], [with_basis, gram]])

    def unweighted(self, rows: Ints, root: Floats) -> tuple[Any, Floats]:
        return self.matrix[:, rows].multiply(1 / root).tocsr(), self.parts

    def replaced(self, picks: Ints, values: Floats) -> SparseVariables:
        """The same with other values for some variables, which are stored in full."""
        from scipy.sparse import csr_array, vstack

        order, parts = np.arange(self.parts.shape[1]), self.parts.copy()
        order[picks], parts[:, picks] = len(order) + np.arange(len(picks)), 0.0
        matrix = vstack([self.matrix, csr_array(values)], "csr")[order]
        matrix.sort_indices()
        return SparseVariables(n=self.n, matrix=matrix, parts=parts, basis=self.basis)


def standardize_sparse(
    matrix: Any, root: Floats, basis: Floats, center: bool, floor: float, leading: int
) -> tuple[SparseVariables, Standardized]:
    """Do as `standardize_dense` does, for a CSR matrix that this function may change."""
    matrix.sum_duplicates()
    (m, n), raw = matrix.shape, matrix.copy()
    matrix.data *= root[matrix.indices]
    squares, parts = matrix.power(2).sum(axis=1), (matrix @ basis.T).T
    left, facts = squares - np.square(parts).sum(axis=0), np.zeros((4, m))
    facts[SPREAD] = np.sqrt(np.maximum(squares - (parts[0] ** 2 if center else 0), 0) / n)
    facts[SCALE] = np.sqrt(np.where(left > n * floor, left, 0) / n)
    factor = 1 / np.where(facts[SCALE] > 0, facts[SCALE], np.inf)
    matrix.data *= np.repeat(factor, np.diff(matrix.indptr))

    full = np.flatnonzero((left < _CANCELS * squares) | (np.arange(m) < leading))
    dense = aligned(len(full), n)
    dense[:, :n] = raw[full].toarray()
    exact = standardize_dense(dense, root, basis, center, floor, leading)
    rows = SparseVariables(n=n, matrix=matrix, parts=parts * factor, basis=basis)
    rows = rows.replaced(full, dense[:, :n])
    facts[FOURTH] = rows.matrix.power(4).sum(axis=1) ** 0.25
    overlap = np.ascontiguousarray((rows.matrix @ dense[:leading, :n].T).T / n)
    facts[:, full], parts[:, full], overlap[:, full] = exact
    return rows, Standardized(facts, parts, overlap)
