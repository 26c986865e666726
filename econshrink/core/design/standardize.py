"""The steps that turn raw columns into a design's: absorbing, projecting and scaling."""

from typing import NamedTuple

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core import parallel
from econshrink.engine.columns import standardize
from econshrink.engine.vectors import orthonormalize

from .effects import Effects

EPSILON = float(np.finfo(float).eps)


class Standardized(NamedTuple):
    """What `engine.columns.standardize` learns of each variable."""

    facts: Floats
    parts: Floats
    overlap: Floats


def standardize_dense(
    columns: Floats, root: Floats, basis: Floats, center: bool, floor: float, leading: int
) -> Standardized:
    """Standardize padded rows in place."""
    m = len(columns)
    found = Standardized(np.empty((4, m)), np.empty((len(basis), m)), np.empty((leading, m)))

    def between(low: int, high: int) -> None:
        standardize(columns, low, high, root, basis, center, floor, *found)

    between(0, leading)
    parallel.share(between, leading, m, columns.size)
    return found


def orthonormal(rows: Floats) -> tuple[Floats, Ints]:
    """Overwrite rows with an orthonormal basis of them; also say which were independent."""
    kept = np.arange(len(rows))
    if rows.size * len(rows) > 2_000_000 and 8 < len(rows) < rows.shape[1] and _by_cholesky(rows):
        return rows, kept
    rank = orthonormalize(rows, rows.shape[1], kept)
    return rows[:rank], kept[:rank]


def _by_cholesky(rows: Floats) -> bool:
    """Gram-Schmidt's basis at the speed of matrix products, if the rows are clearly independent."""
    from scipy.linalg import blas, lapack

    for _ in range(2):
        gram = rows @ rows.T
        lower, failed = lapack.dpotrf(gram, lower=True, clean=True)
        inverse = lapack.dtrtri(lower, lower=True)[0]
        condition = np.inf if failed else (np.square(inverse) @ gram.diagonal()).max()
        if not condition < 1e11:
            return False
        rows[:] = blas.dtrmm(1.0, inverse, rows.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
        if condition < 1e4:
            break
    return True


def absorb(
    values: Floats, weights: Floats, effects: Effects, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Absorb in place, zeroing rows of which only error is left. Return mean, sd and effects."""
    mean, before = np.empty(len(values)), np.empty(len(values))
    head = values[:, :50]  # fractions that single precision holds exactly were stored in it
    with np.errstate(over="ignore"):
        single = (head == head.astype(np.float32)).all(axis=1) & (head % 2**-10 != 0).any(axis=1)
    rounding = np.where(single, np.finfo(np.float32).eps, 4 * EPSILON)
    for j, row in enumerate(values):  # the solver's tolerance is relative, so remove the origin
        mean[j] = row[0] if row[0] == row[-1] and not np.ptp(row) else row.mean()
        row -= mean[j]
        before[j] = row @ row / len(row)
    estimates = effects.absorb(values, weights)
    estimates[:, : effects.levels[0]] += mean[:, None]
    after = np.einsum("ij,ij->i", values, values) / values.shape[1]
    values[after <= tolerance * before + rounding**2 * (mean**2 + before)] = 0.0
    return mean, np.sqrt(before), estimates


def unpenalized_basis(
    always: Floats, root: Floats, intercept: bool
) -> tuple[Floats, Floats, Floats]:
    """Return an orthonormal basis of the unpenalized columns, its recipe, and their spreads."""
    n = len(root)
    if not len(always):
        k = int(intercept)
        return root[None][:k] / n**0.5, np.full((k, k), n**-0.5), np.zeros(k)
    mean = np.zeros(len(always))
    if intercept:
        mean = always[:, 0] + (always - always[:, :1]) @ root**2 / n
        always = always - mean[:, None]
        always[np.abs(always).max(axis=1) <= 8 * EPSILON * np.abs(mean)] = 0.0
        always, mean = np.vstack([np.ones(n), always]), np.r_[0.0, mean]
    weighted = np.multiply(always, root, order="C")
    basis, kept = orthonormal(weighted.copy())
    recipe = np.zeros((len(kept), len(always)))
    triangle = np.tril(weighted[kept] @ basis.T)
    size = np.abs(triangle).max(axis=1, initial=0.0)
    recipe[:, kept] = np.linalg.inv(triangle / size[:, None]) / size
    recipe[:, 0] -= recipe @ mean
    spread = np.zeros(len(always))
    spread[kept[int(intercept) :]] = size[int(intercept) :]
    return basis, recipe, spread
