"""The two passes over the rows that absorbing fixed effects takes. Codes have a row for each."""

import numpy as np
from numpy.typing import NDArray

from econshrink.arrays import Floats

from .jit import each, kernel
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
