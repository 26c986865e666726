"""Turns the user's matrix into the engine's: a standardized, padded row for each variable."""

import numpy as np

from econshrink.arrays import Floats, Ints

from . import plain
from .jit import each, in_python, kernel, sqrt, summed
from .vectors import add, dot, fill
from .workspace import NEGLIGIBLE

MEAN, SPREAD, SCALE, FOURTH = range(4)
_BLOCK = 256  # columns transposed at a time, to stay in cache (tuned)
_MEAN_ERROR = 4.0 * float(np.finfo(float).eps)  # centring a constant may leave this share of it
_NO_PART = 1e-29  # a part on the basis below this share of the squared length is rounding error


@kernel(0.5)
@in_python(plain.transpose)
def transpose(values: Floats, rows: Ints, first: int, last: int, out: Floats) -> None:
    """Set out[j, i] = values[rows[i], j] for some i, eight at a time to fill cache lines."""
    whole = first + (last - first) // 8 * 8
    for low in range(0, values.shape[1], _BLOCK):
        high = min(low + _BLOCK, values.shape[1])
        part = out[low:high]
        for i in range(first, whole, 8):
            a, b = values[rows[i], low:high], values[rows[i + 1], low:high]
            c, d = values[rows[i + 2], low:high], values[rows[i + 3], low:high]
            e, f = values[rows[i + 4], low:high], values[rows[i + 5], low:high]
            g, h = values[rows[i + 6], low:high], values[rows[i + 7], low:high]
            for j in range(len(a)):
                line = part[j, i:]
                line[0], line[1], line[2], line[3] = a[j], b[j], c[j], d[j]
                line[4], line[5], line[6], line[7] = e[j], f[j], g[j], h[j]
    for i in range(whole, last):
        for j in range(values.shape[1]):
            out[j, i] = values[rows[i], j]


@kernel(1.0)
def standardize(
    columns: Floats,
    low: int,
    high: int,
    root: Floats,
    basis: Floats,
    center: bool,
    floor: float,
    facts: Floats,
    parts: Floats,
    overlap: Floats,
) -> None:
    """Centre, weight, project and scale some rows in place, to a mean square of one.

    With x the row as given, (x - MEAN) * root = parts @ basis + SCALE * (the new row); SPREAD is
    the root mean square of the left side. A row that is constant, or keeps a negligible share of
    its variance or no more than `floor`, becomes zero with SCALE zero. `overlap` gets each row's
    correlation with the first few, which must be done first.
    """
    n = len(root)
    for j in range(low, high):
        x = columns[j, :n]
        fill(columns[j, n:], 0.0)
        mean, origin = 0.0, x[0]
        if center:
            for i in each(n):
                mean += summed((x[i] - origin) * root[i] * root[i])
            mean = origin + mean / n
        before = 0.0
        for i in each(n):
            x[i] = (x[i] - mean) * root[i]
            before += summed(x[i] * x[i])
        after = before
        for q in range(len(basis)):
            parts[q, j] = dot(x, basis[q])
            if parts[q, j] ** 2 > _NO_PART * before:
                add(x, -parts[q, j], basis[q])
                after = -1.0
        after = dot(x, x) if after < 0.0 else after
        varies = after > NEGLIGIBLE * before + n * (floor + (_MEAN_ERROR * mean) ** 2)
        factor, fourth = sqrt(n / after) if varies else 0.0, 0.0
        for i in each(n):
            x[i] *= factor
            fourth += summed((x[i] * x[i]) ** 2)
        facts[MEAN, j], facts[SPREAD, j] = mean, sqrt(before / n)
        facts[SCALE, j], facts[FOURTH, j] = sqrt(after / n) if varies else 0.0, sqrt(sqrt(fourth))
        for t in range(len(overlap)):
            overlap[t, j] = dot(x, columns[t]) / n if t < j else 0.0
