"""Refuses work that cannot fit in memory, before any of it is allocated."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from econshrink.errors import DataError, check_count

_COPIES = 2.5  # the matrix as built, the standardized one, and its single-precision shadow
_SMALL = 10**7  # bytes that any process can spare, so that small jobs need not ask
_MOST_DRAWS = 10**7  # Monte Carlo error is by then far below any digit that a table shows
_UNKNOWN = 256 * 10**9  # where the system does not say


def memory() -> float:
    """Bytes that this process may use: the least of the machine's, its container's and its own."""
    if sys.platform == "win32":
        return _UNKNOWN
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_container_limits()]
    for kind, field in (resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5):
        if (soft := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            with suppress(OSError):  # the libraries alone take a gigabyte of address space
                pages = Path("/proc/self/statm").read_text().split()[field]
                soft -= int(pages) * resource.getpagesize()
            limits.append(max(soft, 0))
    return min(limits)


@cache
def _container_limits(root: Path = Path("/")) -> list[int]:
    """Those of this process's control groups and of their parents, in either version."""
    found, mount = [], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (own := Path(group.lstrip("/"))), *own.parents:
                with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                    found.append(int((mount / controllers / folder / name).read_text()))
    return found


def check_size(rows: int, columns: int, what: str, copies: float = _COPIES) -> None:
    """Raise if a rows by columns matrix, and the work on it, would not fit."""
    size = 8 * rows * columns
    if size > _SMALL and size * copies > memory():
        raise DataError(
            f"{what} would have {columns:,} columns of {rows:,} rows: {size / 1e9:,.1f} GB, and "
            f"{size * copies / 1e9:,.1f} GB to fit. That is too large for the "
            f"{memory() / 1e9:,.1f} GB of memory that this process may use. Use fewer terms, or "
            "`absorb` large categoricals."
        )


def check_draws(option: str, count: int, least: int, size: int = 1) -> None:
    """Refuse too few random draws, or an absurd number. Each keeps `size` numbers."""
    check_count(option, count, least)
    most = _MOST_DRAWS
    if 8 * size * int(count) > _SMALL:
        most = min(most, int(memory() / (8 * _COPIES * size)))
    if count > most:
        raise ValueError(f"{option}={count:,} is too many: the most is {most:,} here.")
