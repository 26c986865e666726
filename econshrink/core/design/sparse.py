"""Sparse variables, which are centred and projected only implicitly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from econshrink.arrays import Floats, Ints, aligned
from econshrink.engine.columns import FOURTH, SCALE, SPREAD

from .standardize import Standardized, standardize_dense

NO_ENTRIES = np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0)
_CANCELS = 1e-3  # share of its squares below which what is left of a variable is stored in full


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Stands for the dense values ``matrix - parts.T @ basis``, a row for each variable."""

    matrix: Any  # CSR, with sorted indices
    parts: Floats
    basis: Floats

    @cached_property
    def entries(self) -> tuple[Ints, Any, Floats]:
        """The matrix as the engine takes it."""
        matrix = self.matrix
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data

    def padded(self, picks: Ints) -> Floats:
        """Some of the values, in padded rows."""
        (starts, indices, entries), n = self.entries, self.basis.shape[1]
        out = aligned(len(picks), n)
        out[:, n:] = 0.0
        for row, j in zip(out, picks, strict=True):
            row[:n] = -self.parts[:, j] @ self.basis
            row[indices[starts[j] : starts[j + 1]]] += entries[starts[j] : starts[j + 1]]
        return out

    def __getitem__(self, picks: Any) -> Floats:
        picks = np.arange(self.parts.shape[1])[picks]
        rows = self.padded(np.atleast_1d(picks))[:, : self.basis.shape[1]]
        return np.ascontiguousarray(rows if np.ndim(picks) else rows[0])

    def __matmul__(self, vector: Floats) -> Floats:
        return np.asarray(self.matrix @ vector - self.basis @ vector @ self.parts)

    def combine(self, coef: Floats, picks: Ints) -> Floats:
        """Return coef @ self[picks]."""
        return np.asarray(coef @ self.matrix[picks] - coef @ self.parts[:, picks].T @ self.basis)

    def moments(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Weighted sums of squares, of products with the basis, and of the basis's own."""
        weighted = self.basis * weights
        raw, gram = (self.matrix @ weighted.T).T, weighted @ self.basis.T
        with_basis = raw - gram @ self.parts
        squares = self.matrix.power(2) @ weights - ((raw + with_basis) * self.parts).sum(axis=0)
        return np.maximum(squares, 0.0), with_basis, gram

    def cross(self, counts: Floats) -> Floats:
        """Sums of products of the values, and then of the basis."""
        (_, with_basis, gram), rows = self.moments(counts), np.flatnonzero(counts)
        part = self.matrix[:, rows].multiply(np.sqrt(counts[rows])).tocsr()
        shift = self.parts.T @ (with_basis + gram @ self.parts / 2)
        return np.block(
            [[(part @ part.T).toarray() - shift - shift.T, with_basis.T], [with_basis, gram]]
        )

    def replaced(self, picks: Ints, values: Floats) -> "SparseRows":
        """The same with other values for some variables, which are stored in full."""
        from scipy.sparse import csr_array, vstack

        order, parts = np.arange(self.parts.shape[1]), self.parts.copy()
        order[picks], parts[:, picks] = len(order) + np.arange(len(picks)), 0.0
        matrix = vstack([self.matrix, csr_array(values)], "csr")[order]
        matrix.sort_indices()
        return SparseRows(matrix, parts, self.basis)


def standardize_sparse(
    matrix: Any, root: Floats, basis: Floats, center: bool, floor: float, leading: int
) -> tuple[SparseRows, Standardized]:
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
    rows = SparseRows(matrix, parts * factor, basis).replaced(full, dense[:, :n])
    facts[FOURTH] = rows.matrix.power(4).sum(axis=1) ** 0.25
    overlap = np.ascontiguousarray((rows.matrix @ dense[:leading, :n].T).T / n)
    facts[:, full], parts[:, full], overlap[:, full] = exact
    return rows, Standardized(facts, parts, overlap)
