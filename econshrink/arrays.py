"""The kinds of array, and of record, that pass between the layers."""

from dataclasses import dataclass, field
from typing import Any, dataclass_transform

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type AnyFloats = NDArray[np.floating[Any]]  # single precision, for screening, or double
type Ints = NDArray[np.int64]
type Flags = NDArray[np.bool_]
type Records = Any  # a structured array, or one of its elements
TINY = 1e-300  # keeps a divisor, or a logarithm's argument, off zero; its inverse is still finite

_LINE = 64  # bytes in a cache line
_LANES = _LINE // 4  # rows are padded with zeros to a multiple of this many values


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def record[Class: type](cls: Class) -> Class:
    """Make a frozen dataclass whose fields are given by keyword. It is compared by identity."""
    dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
    return cls


def aligned(rows: int, n: int, dtype: type[Any] = np.float64) -> NDArray[Any]:
    """Allocate, without filling, `rows` padded rows that each start on a cache line."""
    width = -(-n // _LANES) * _LANES
    buffer = np.empty(rows * width + _LANES, dtype)
    skip = -buffer.ctypes.data % _LINE // buffer.itemsize
    return buffer[skip : skip + rows * width].reshape(rows, width)
