"""The elastic net on sparse columns, by coordinate descent on the residual.

The residual is updated by a column's entries alone. What that leaves in the span of the basis is
kept aside, as its few products with the basis.
"""

from math import copysign
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from econshrink.arrays import Floats, Ints

from .jit import kernel
from .vectors import add, dot

_SWEEPS, _CALLS = 200, 500  # their product is a backstop; between calls, Python can heed Ctrl-C
_SLACK = 1e-12  # a move below this share of the target's length is rounding error


class Columns(NamedTuple):
    """Column j is factor[j] times variable picks[j], less on_basis[j] @ basis."""

    starts: Ints
    indices: NDArray[np.uint32]
    entries: Floats
    picks: Ints
    factor: Floats
    on_basis: Floats
    with_basis: Floats  # weighted products, before the basis is taken out
    weights: Floats  # under which each column has length one


def solve_sparse(
    columns: Columns,
    residual: Floats,
    l1: Floats,
    l2: Floats,
    lams: Floats,
    tolerance: float,
    norm: float,
) -> Floats:
    """Return a solution for each lam that converged. `residual` is the target times the weights."""
    out, coef = np.zeros((len(lams), len(l1))), np.zeros(len(l1))
    aside = np.zeros(columns.on_basis.shape[1])
    for i, lam in enumerate(lams):
        allowed = tolerance * lam * l1 + _SLACK * norm
        arguments = columns, residual, aside, lam * l1, lam * l2, allowed, coef
        if not any(_sweeps(*arguments) for _ in range(_CALLS)):
            return out[:i]
        out[i] = coef
    return out


@kernel()
def _sweeps(
    columns: Columns,
    residual: Floats,
    aside: Floats,
    l1: Floats,
    l2: Floats,
    allowed: Floats,
    coef: Floats,
) -> bool:
    """Sweep the nonzero coefficients until they rest, then all. True once all of them rest."""
    starts, indices = columns.starts, columns.indices
    entries, weights = columns.entries, columns.weights
    everything = True
    for _ in range(_SWEEPS):
        moved = False
        for j in range(len(coef)):
            if coef[j] == 0.0 and not everything:
                continue
            low, high, total = starts[columns.picks[j]], starts[columns.picks[j] + 1], 0.0
            rows, values = indices[low:high], entries[low:high]
            for e in range(len(rows)):
                total += values[e] * residual[rows[e]]
            pull = coef[j] + total * columns.factor[j] - dot(aside, columns.on_basis[j])
            new = copysign(max(abs(pull) - l1[j], 0.0), pull) / (1.0 + l2[j])
            if abs(new - coef[j]) > allowed[j]:
                step, moved = (coef[j] - new) * columns.factor[j], True
                for e in range(len(rows)):
                    residual[rows[e]] += step * values[e] * weights[rows[e]]
                add(aside, coef[j] - new, columns.with_basis[j])
                coef[j] = new
        if everything and not moved:
            return True
        everything = not moved
    return False
