"""A Cholesky factor of the active columns' Gram matrix, updated as they enter and leave."""

from typing import NamedTuple

import numpy as np

from econshrink.arrays import Floats, Ints

from .jit import helper, sqrt
from .vectors import add, dot


class Factor(NamedTuple):
    """U with U'U = gram[order, order] + diag(ridge[order]), over the first rank[0] of order."""

    upper: Floats
    order: Ints
    position: Ints  # each column's place in order, or -1
    rank: Ints
    step: Floats  # right-hand sides in, solutions out


def new_factor(capacity: int, step: Floats) -> Factor:
    """An empty factor with room for `capacity` columns."""
    upper = np.empty((capacity, capacity | 1))  # an odd stride avoids cache conflicts
    order, position = np.empty(capacity + 1, np.int64), np.full(capacity + 1, -1)
    return Factor(upper, order, position, np.zeros(1, np.int64), step)


@helper
def clear(factor: Factor) -> None:
    position = factor.position
    for j in range(len(position)):
        position[j] = -1
    factor.rank[0] = 0


@helper
def forward(factor: Factor) -> None:
    """Replace step by the solution of U'z = step."""
    k, step = factor.rank[0], factor.step
    for i in range(k):
        row = factor.upper[i]
        step[i] /= row[i]
        add(step[i + 1 : k], -step[i], row[i + 1 :])


@helper
def backward(factor: Factor) -> None:
    """Replace step by the solution of U z = step."""
    k, step = factor.rank[0], factor.step
    for i in range(k - 1, -1, -1):
        row = factor.upper[i]
        step[i] = (step[i] - dot(step[i + 1 : k], row[i + 1 :])) / row[i]


@helper
def solve_factored(factor: Factor, right: Floats) -> None:
    """Set step to the solution of U'U z = right[order]."""
    for i in range(factor.rank[0]):
        factor.step[i] = right[factor.order[i]]
    forward(factor)
    backward(factor)


@helper
def append(factor: Factor, gram: Floats, j: int, ridge: float, tolerance: float) -> bool:
    """Add column j, unless the others span it; then `backward` gives its coefficients on them."""
    k, step = factor.rank[0], factor.step
    for i in range(k):
        step[i] = gram[j, factor.order[i]]
    forward(factor)
    pivot = gram[j, j] + ridge - dot(step[:k], step)
    if pivot <= tolerance * gram[j, j]:
        return False
    for i in range(k):
        factor.upper[i, k] = step[i]
    factor.upper[k, k] = sqrt(pivot)
    factor.order[k], factor.position[j], factor.rank[0] = j, k, k + 1
    return True


@helper
def remove(factor: Factor, at: int) -> None:
    """Delete the column in place `at`, and restore the triangle by Givens rotations."""
    k, upper = factor.rank[0] - 1, factor.upper
    factor.position[factor.order[at]] = -1
    for i in range(k + 1):
        tail = upper[i, max(at, i - 1) : k + 1]
        for c in range(len(tail) - 1):
            tail[c] = tail[c + 1]
    for i in range(at, k):
        factor.order[i] = factor.order[i + 1]
        factor.position[factor.order[i]] = i
        top, bottom = upper[i, i:k], upper[i + 1, i:k]
        length = sqrt(top[0] * top[0] + bottom[0] * bottom[0])
        cos, sin = top[0] / length, bottom[0] / length
        for c in range(len(top)):
            top[c], bottom[c] = cos * top[c] + sin * bottom[c], cos * bottom[c] - sin * top[c]
    factor.rank[0] = k
