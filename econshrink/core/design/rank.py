"""The rank rule: when some variables count as a combination of others.

A variable is reproduced by others when under NEGLIGIBLE of its variance is left net of them. That
decides what is constant, a duplicate, absorbed or not identified, in every estimator and in the
engine. A basis of controls is no such verdict: it keeps every direction that rounding has not
spoilt, down to ROUNDING, so that a raw cubic in the year is controlled for in full.
"""

from functools import cached_property

import numpy as np

from econshrink.arrays import TINY, Floats, Ints
from econshrink.engine import vectors, workspace

NEGLIGIBLE = workspace.NEGLIGIBLE
ROUNDING = vectors.DEPENDENT
VANISHED = workspace.VANISHED  # share of its full-sample variance that is zero in a resample

_WORTH_PRODUCTS = 2_000_000  # multiplications, past which BLAS beats Gram-Schmidt
_FEW_ROWS = 16  # up to this many, it never does
_WELL_CONDITIONED = 1e4  # one Cholesky round then loses at most four digits of orthogonality
_REFINABLE = 1e9  # and up to this, solving twice loses no more


def orthonormal(rows: Floats, gram: Floats | None = None) -> tuple[Floats, Ints]:
    """Overwrite rows with an orthonormal basis of them; also say which were independent."""
    kept = np.arange(len(rows))
    if _large(rows) and _by_cholesky(rows, gram):
        return rows, kept
    rank = vectors.orthonormalize(rows, rows.shape[1], kept)
    return rows[:rank], kept[:rank]


def _large(rows: Floats) -> bool:
    return rows.size * len(rows) > _WORTH_PRODUCTS and _FEW_ROWS < len(rows) < rows.shape[1]


def _inverse_factor(gram: Floats) -> tuple[Floats, float]:
    """The inverse of Cholesky's factor, and about the condition number."""
    from scipy.linalg import lapack

    lower, failed = lapack.dpotrf(gram, lower=True, clean=True)
    inverse = lapack.dtrtri(lower, lower=True)[0]
    return inverse, np.inf if failed else (np.square(inverse) @ gram.diagonal()).max()


def _by_cholesky(rows: Floats, gram: Floats | None) -> bool:
    """Gram-Schmidt's basis at the speed of matrix products, if the rows are clearly independent."""
    from scipy.linalg import blas

    for known in gram, None:
        inverse, condition = _inverse_factor(rows @ rows.T if known is None else known)
        if not condition < 1 / NEGLIGIBLE:
            return False
        rows[:] = blas.dtrmm(1.0, inverse, rows.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
        if condition < _WELL_CONDITIONED:
            break
    return True


class Span:
    """All combinations of some rows, which it may overwrite.

    Only standard errors need the basis. With `lazy`, that waits, and the normal equations serve.
    """

    def __init__(self, rows: Floats, gram: Floats | None, lazy: bool) -> None:
        self._rows, self._inverse, self._condition = rows, np.empty(0), np.inf
        if lazy and _large(rows):
            gram = rows @ rows.T if gram is None else gram
            self._inverse, self._condition = _inverse_factor(gram)
        if not self._condition < _REFINABLE:
            self._rows, self._inverse = orthonormal(rows, gram)[0], np.empty(0)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def basis(self) -> Floats:
        return orthonormal(self._rows.copy())[0] if self._inverse.size else self._rows

    def net(self, others: Floats) -> Floats:
        """What is left of other rows."""
        if not self._inverse.size:
            return net(others, self._rows)
        for _ in range(1 if self._condition < _WELL_CONDITIONED else 2):
            others = others - others @ self._rows.T @ self._inverse.T @ self._inverse @ self._rows
        return others


def net(rows: Floats, basis: Floats) -> Floats:
    """What is left of each row once an orthonormal basis is projected out."""
    fitted: Floats = np.dot(rows @ basis.T, basis)  # with one basis row, `@` takes a slow route
    np.subtract(rows, fitted, out=fitted)
    return fitted


def squares(rows: Floats) -> Floats:
    """Each row's sum of squares."""
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def independent_mixes(rows: Floats, n: int) -> Floats:
    """The combinations that leave something of variables that began with a sum of squares of n."""
    sizes, directions = np.linalg.eigh(rows @ rows.T)
    return np.asarray(directions.T[sizes > NEGLIGIBLE * n])


def span(rows: Floats, n: int) -> Floats:
    """An orthonormal basis of those combinations."""
    return orthonormal(independent_mixes(rows, n) @ rows)[0]


def pseudo_inverse(gram: Floats) -> Floats:
    """Invert a Gram matrix, or a stack of them, passing over what the other columns reproduce."""
    if gram.shape[-1] <= 1:  # as with an intercept alone
        return 1 / np.maximum(gram, TINY)
    return np.asarray(np.linalg.pinv(gram, NEGLIGIBLE, hermitian=True))
