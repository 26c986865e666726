"""The steps that turn raw columns into a design's: absorbing, projecting and scaling."""

from typing import NamedTuple

import numpy as np

from econshrink.arrays import Floats
from econshrink.core import parallel
from econshrink.engine.columns import standardize

from .effects import Effects
from .rank import orthonormal, squares

EPSILON = float(np.finfo(float).eps)
LAST_DIGITS = 4 * EPSILON  # variation this small, relative to the mean, is rounding error
_INSPECTED, _ROUND = 50, 2**-10  # rows that show a column's precision, unless all are round numbers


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


def absorb(
    values: Floats, weights: Floats, effects: Effects, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Absorb in place, zeroing rows of which only error is left. Return mean, sd and effects."""
    mean, before = np.empty(len(values)), np.empty(len(values))
    head = values[:, :_INSPECTED]  # fractions that single precision holds exactly were stored in it
    with np.errstate(over="ignore"):
        single = (head == head.astype(np.float32)).all(axis=1) & (head % _ROUND != 0).any(axis=1)
    rounding = np.where(single, np.finfo(np.float32).eps, LAST_DIGITS)
    for j, row in enumerate(values):  # the solver's tolerance is relative, so remove the origin
        mean[j] = row[0] if row[0] == row[-1] and not np.ptp(row) else row.mean()
        row -= mean[j]
        before[j] = row @ row / len(row)
    estimates = effects.absorb(values, weights)
    estimates[:, : effects.levels[0]] += mean[:, None]
    after = squares(values) / values.shape[1]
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
        always[np.abs(always).max(axis=1) <= 2 * LAST_DIGITS * np.abs(mean)] = 0.0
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
