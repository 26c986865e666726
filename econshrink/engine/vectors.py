"""Vector and matrix operations for kernels.

They stand in for BLAS where it would need a copy: they pick rows by index, and fuse a gradient
and a sum of squared scores into one pass over the data.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from econshrink.arrays import AnyFloats, Floats, Ints

from . import plain
from .jit import each, helper, in_python, kernel, sqrt

BLUR = 1e-4  # bounds the error of a single-precision product, relative to the two lengths
DEPENDENT = 1e-14  # share of its squared length below which a vector lies in a span
_CANCELLED = 0.25  # a projection that leaves less of the squared length lost digits, and is redone
_SHORT_SPAN = 7  # rows up to which a plain loop beats a vectorized one (tuned)
# A pass takes the rows in chunks, of about this many cache lines over all its vectors (tuned). The
# longest chunk also limits the rounding error of a single-precision sum.
_CHUNK_LINES, _SHORTEST_CHUNK, _LONGEST_CHUNK = 2048, 512, 4096


@in_python(plain.dot)
def dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@in_python(plain.span_dot, inline=True)
def span_dot(x: Floats, y: Floats, low: int, high: int, shift: int) -> float:
    """x[low:high] . y[low + shift:]."""
    if high - low > _SHORT_SPAN:
        return dot(x[low:high], y[low + shift :])
    total = 0.0
    for i in range(_SHORT_SPAN):
        if low + i >= high:
            break
        total += x[np.uint64(low + i)] * y[np.uint64(low + i + shift)]
    return total


@in_python(plain.add)
def add(out: Floats, factor: float, x: Floats) -> None:
    """out += factor * x, over the length of out."""
    for i in range(len(out)):
        out[i] += factor * x[i]


@in_python(plain.assign)
def assign(out: Floats, factor: float, x: Floats) -> None:
    """out = factor * x, over the length of out."""
    for i in range(len(out)):
        out[i] = factor * x[i]


@helper
def rescale(x: Floats, factor: float) -> None:
    for i in each(len(x)):
        x[i] *= factor


@helper
def fill(out: AnyFloats, value: float) -> None:
    for i in each(len(out)):
        out[i] = value


@in_python(plain.add_at, inline=True)
def add_at(out: Floats, place: int, value: float) -> None:
    """Inside `each`, where places may repeat."""
    out[place] += value


@in_python(lambda x: x.argmax())
def first_largest(x: NDArray[Any]) -> int:
    best, largest = 0, x[0]
    for i in range(len(x)):
        if x[i] > largest:
            best, largest = i, x[i]
    return best


@in_python(plain.list_positive)
def list_positive(values: Floats, out: NDArray[np.uint32]) -> int:
    """Write where the values are positive, and return how many are."""
    count = 0
    for i in range(len(values)):
        out[count] = i
        count += values[i] > 0.0
    return count


@helper
def project_out(x: Floats, basis: Floats, rank: int) -> None:
    """Remove from x its part in the first `rank` rows of an orthonormal basis."""
    for q in range(rank):
        add(x, -dot(x, basis[q]), basis[q])


@kernel(1.0, lambda rows, width, _: len(rows) ** 2 * (4e-6 + 1e-9 * width))
def orthonormalize(rows: Floats, width: int, kept: Ints) -> int:
    """Make rows[:, :width] orthonormal by Gram-Schmidt.

    Independent rows move to the top, their old positions go to `kept`, and the rank is returned.
    """
    rank = 0
    for j in range(len(rows)):
        x = rows[j, :width]
        first = square = dot(x, x)
        for _ in range(2):
            before = square
            project_out(x, rows, rank)
            square = dot(x, x)
            if square > _CANCELLED * before:
                break
        if square > DEPENDENT * first:
            assign(rows[rank, :width], 1.0 / sqrt(square), x)
            kept[rank] = j
            rank += 1
    return rank


@in_python(plain.sort_down)
def sort_down(keys: Floats, items: Ints) -> None:
    """Sort both arrays by falling key. Shell's method: it compiles in a blink, unlike np.sort."""
    gap = len(keys)
    while gap > 1:
        gap = 1 if gap < 5 else (5 * gap - 1) // 11  # each gap is about 5/11 of the last
        for i in range(gap, len(keys)):
            key, item, at = keys[i], items[i], i
            while at >= gap and keys[at - gap] < key:
                keys[at], items[at] = keys[at - gap], items[at - gap]
                at -= gap
            keys[at], items[at] = key, item


@in_python(plain.products)
def products(
    left: AnyFloats, picks: Ints, right: AnyFloats, width: int, fused: int | None, out: Floats
) -> None:
    """Set out[v, j] = right[v] . left[j] for every v, and every j in picks.

    In each group of four among the first `fused` rows of `right`, the last two multiply the
    square of left[j].
    """
    count, last = len(right), len(picks) - 1
    for v in range(count):
        for j in picks:
            out[v, j] = 0.0
    chunk = max(_SHORTEST_CHUNK, min(_LONGEST_CHUNK, _CHUNK_LINES // count * 16))
    for low in range(0, width, chunk):
        high = min(low + chunk, width)
        for i in range(0, last + 1, 4):
            x0 = left[picks[i], low:high]
            x1 = left[picks[min(i + 1, last)], low:high]
            x2 = left[picks[min(i + 2, last)], low:high]
            x3 = left[picks[min(i + 3, last)], low:high]
            for v in range(0, count, 4):
                y0 = right[v, low:high]
                y1 = right[min(v + 1, count - 1), low:high]
                y2 = right[min(v + 2, count - 1), low:high]
                y3 = right[min(v + 3, count - 1), low:high]
                tile = _tile(x0, x1, x2, x3, y0, y1, y2, y3, None if fused is None else v < fused)
                for a in range(min(4, last + 1 - i)):
                    j, sums = picks[i + a], tile[a]
                    out[v, j] += sums[0]
                    if v + 1 < count:
                        out[v + 1, j] += sums[1]
                    if v + 2 < count:
                        out[v + 2, j] += sums[2]
                    if v + 3 < count:
                        out[v + 3, j] += sums[3]


@in_python(plain.cross)
def cross(rows: Floats, picks: Ints, old: int, width: int, out: Floats) -> None:
    """Extend out[s, t] = rows[picks[s]] . rows[picks[t]] from the first `old` picks to all."""
    last = len(picks) - 1
    for s in range(old, last + 1):
        fill(out[s, : s + 1], 0.0)
    chunk = max(_SHORTEST_CHUNK, min(_LONGEST_CHUNK, _CHUNK_LINES // max(last + 1 - old, 1) * 16))
    for low in range(0, width, chunk):
        high = min(low + chunk, width)
        for t in range(0, last + 1, 4):
            x0 = rows[picks[t], low:high]
            x1 = rows[picks[min(t + 1, last)], low:high]
            x2 = rows[picks[min(t + 2, last)], low:high]
            x3 = rows[picks[min(t + 3, last)], low:high]
            for s in range(old + max(t - old, 0) // 4 * 4, last + 1, 4):
                y0 = rows[picks[s], low:high]
                y1 = rows[picks[min(s + 1, last)], low:high]
                y2 = rows[picks[min(s + 2, last)], low:high]
                y3 = rows[picks[min(s + 3, last)], low:high]
                tile = _tile(y0, y1, y2, y3, x0, x1, x2, x3, None)
                for a in range(min(4, last + 1 - s)):
                    sums = tile[a]
                    for b in range(min(4, s + a + 1 - t)):
                        out[s + a, t + b] += sums[b]
    for s in range(old, last + 1):
        for t in range(s):
            out[t, s] = out[s, t]


# fmt: off
@helper
def _tile(
    x0: AnyFloats, x1: AnyFloats, x2: AnyFloats, x3: AnyFloats,
    y0: AnyFloats, y1: AnyFloats, y2: AnyFloats, y3: AnyFloats, square: bool | None,
) -> tuple[tuple[float, ...], ...]:
    """Sixteen sums held in registers, so that each value loaded is used four times."""
    zero = x0[0] - x0[0]  # of the inputs' precision
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = zero
    for i in range(len(x0)):
        a, b, c, d, y, z = x0[i], x1[i], x2[i], x3[i], y0[i], y1[i]
        a0, b0, c0, d0 = a0 + a * y, b0 + b * y, c0 + c * y, d0 + d * y
        a1, b1, c1, d1 = a1 + a * z, b1 + b * z, c1 + c * z, d1 + d * z
        if square is not None and square:
            a, b, c, d = a * a, b * b, c * c, d * d
        y, z = y2[i], y3[i]
        a2, b2, c2, d2 = a2 + a * y, b2 + b * y, c2 + c * y, d2 + d * y
        a3, b3, c3, d3 = a3 + a * z, b3 + b * z, c3 + c * z, d3 + d * z
    return (a0, a1, a2, a3), (b0, b1, b2, b3), (c0, c1, c2, c3), (d0, d1, d2, d3)
# fmt: on
