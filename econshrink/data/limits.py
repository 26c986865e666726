"""Refuses a matrix that cannot fit in memory, before any of it is allocated."""

import os

from econshrink.errors import DataError

_COPIES = 2.5  # the matrix as built, the standardized one, and its single-precision shadow


def memory() -> int:
    """Bytes of physical memory; where the system does not say (Windows), 256 GB."""
    if not hasattr(os, "sysconf"):
        return 256 * 10**9
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_size(rows: int, columns: int, what: str) -> None:
    """Raise if a rows by columns matrix, and the work on it, would not fit."""
    size = 8 * rows * columns
    if size * _COPIES > memory():
        raise DataError(
            f"{what} would have {columns:,} columns of {rows:,} rows: {size / 1e9:,.1f} GB, and "
            f"{size * _COPIES / 1e9:,.1f} GB to fit. That is too large for this machine's "
            f"{memory() / 1e9:,.0f} GB of memory. Use fewer terms, or `absorb` large categoricals."
        )
