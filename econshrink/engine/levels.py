"""The passes over the rows that absorbing fixed effects takes. Codes have a row for each."""

import numpy as np
from numpy.typing import NDArray

from econshrink.arrays import Floats

from .jit import each, either, kernel
from .vectors import add_at, fill


@kernel(1.0)
def level_sums(x: Floats, weights: Floats, codes: NDArray[np.uint32], out: Floats) -> None:
    """Write the weighted sum of x in each level."""
    fill(out, 0.0)
    first, last = codes[0], codes[-1]  # two at once, as sorted sums wait on each other
    for i in each(len(x) if len(codes) > 1 else 0):
        value = x[i] * weights[i]
        add_at(out, first[i], value)
        add_at(out, last[i], value)
    for way in codes[1:-1] if len(codes) > 1 else codes:
        for i in each(len(x)):
            add_at(out, way[i], x[i] * weights[i])


@kernel(1.0)
def subtract_levels(x: Floats, codes: NDArray[np.uint32], effects: Floats) -> None:
    for way in codes:
        for i in each(len(x)):
            x[i] -= effects[way[i]]


@kernel(1.0)
def reduced_product(
    effects: Floats,
    weights: Floats,
    codes: NDArray[np.uint32],
    means: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Set the first effect so that it cancels the others' mean, and write the total's level sums.

    `means` is one over each of its levels' weight, and zero for the other effects' levels.
    """
    fill(out, 0.0)
    own, second, last, more = codes[0], codes[1], codes[-1], 1.0 if len(codes) > 2 else 0.0
    for i in each(len(work)):
        work[i] = effects[second[i]] + more * effects[last[i]]
    for way in codes[2:-1]:
        for i in each(len(work)):
            work[i] += effects[way[i]]
    for i in each(len(work)):
        add_at(out, own[i], work[i] * weights[i])
    for g in each(len(out)):
        effects[g] = either(means[g] > 0.0, -out[g] * means[g], effects[g])
    for i in each(len(work)):
        work[i] = (work[i] + effects[own[i]]) * weights[i]
        add_at(out, second[i], work[i])
        add_at(out, last[i], more * work[i])
    for way in codes[2:-1]:
        for i in each(len(work)):
            add_at(out, way[i], work[i])
