"""The rank rule: when some variables count as a combination of others.

A variable is reproduced by others when under NEGLIGIBLE of its variance is left net of them. That
decides what is constant, a duplicate, absorbed or not identified, in every estimator and in the
engine. A basis of controls is no such verdict: it keeps every direction that rounding has not
spoilt, down to ROUNDING, so that a raw cubic in the year is controlled for in full.
"""

import numpy as np

from econshrink.arrays import TINY, Floats, Ints
from econshrink.engine import vectors, workspace

NEGLIGIBLE = workspace.NEGLIGIBLE
ROUNDING = vectors.DEPENDENT
VANISHED = workspace.VANISHED  # share of its full-sample variance that is zero in a resample

_WORTH_PRODUCTS = 2_000_000  # multiplications, past which BLAS beats Gram-Schmidt
_FEW_ROWS = 16  # up to this many, it never does
_WELL_CONDITIONED = 1e4  # one Cholesky round then loses at most four digits of orthogonality


def orthonormal(rows: Floats) -> tuple[Floats, Ints]:
    """Overwrite rows with an orthonormal basis of them; also say which were independent."""
    kept, large = np.arange(len(rows)), rows.size * len(rows) > _WORTH_PRODUCTS
    if large and _FEW_ROWS < len(rows) < rows.shape[1] and _by_cholesky(rows):
        return rows, kept
    rank = vectors.orthonormalize(rows, rows.shape[1], kept)
    return rows[:rank], kept[:rank]


def _by_cholesky(rows: Floats) -> bool:
    """Gram-Schmidt's basis at the speed of matrix products, if the rows are clearly independent."""
    from scipy.linalg import blas, lapack

    for _ in range(2):
        gram = rows @ rows.T
        lower, failed = lapack.dpotrf(gram, lower=True, clean=True)
        inverse = lapack.dtrtri(lower, lower=True)[0]
        condition = np.inf if failed else (np.square(inverse) @ gram.diagonal()).max()
        if not condition < 1 / NEGLIGIBLE:
            return False
        rows[:] = blas.dtrmm(1.0, inverse, rows.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
        if condition < _WELL_CONDITIONED:
            break
    return True


def net(rows: Floats, basis: Floats) -> Floats:
    """What is left of each row once an orthonormal basis is projected out."""
    fitted = np.dot(rows @ basis.T, basis)  # with a basis of one row, `@` takes a slow route
    return np.subtract(rows, fitted, out=fitted)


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
