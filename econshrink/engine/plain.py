"""The vector helpers in numpy, for kernels that run as Python. `vectors.py` says what they do."""

import numpy as np

from econshrink.arrays import AnyFloats, Floats, Ints


def dot(x: Floats, y: Floats) -> float:
    return x.dot(y[: len(x)])  # type: ignore[no-any-return]


def span_dot(x: Floats, y: Floats, low: Ints, high: Ints, shift: Ints) -> Floats:
    """For many spans at once, which follow each other from zero."""
    places = np.arange(high[-1]) + np.repeat(shift + 0 * low, high - low)
    return np.add.reduceat(x[: high[-1]] * y[places], low)


def add(out: Floats, factor: float, x: Floats) -> None:
    out += factor * x[: len(out)]


def add_at(out: Floats, places: Ints, values: Floats) -> None:
    np.add.at(out, places, values)


def assign(out: Floats, factor: float, x: Floats) -> None:
    np.multiply(x[: len(out)], factor, out=out)


def list_positive(values: Floats, out: Ints) -> int:
    found = np.flatnonzero(values > 0)
    out[: len(found)] = found
    return len(found)


def sort_down(keys: Floats, items: Ints) -> None:
    order = np.argsort(-keys, kind="stable")
    keys[:], items[: len(keys)] = keys[order], items[order]


def products(
    left: AnyFloats, picks: Ints, right: AnyFloats, width: int, fused: int | None, out: Floats
) -> None:
    columns, rows = left[picks, :width].astype(float, copy=False), np.arange(len(right))
    squared = (rows < (fused or 0)) & (rows % 4 > 1)
    out[np.ix_(rows[~squared], picks)] = right[~squared, :width] @ columns.T
    if squared.any():
        out[np.ix_(rows[squared], picks)] = right[squared, :width] @ np.square(columns, columns).T


def cross(rows: Floats, picks: Ints, old: int, width: int, out: Floats) -> None:
    picked, new = rows[picks, :width], len(picks)
    out[old:new, :new] = picked[old:] @ picked.T
    out[:old, old:new] = out[old:new, :old].T


def transpose(values: Floats, rows: Ints, first: int, last: int, out: Floats) -> None:
    out[:, first:last] = values[rows[first:last]].T
