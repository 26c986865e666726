"""Finds the dates that a user names: a day, a quarter, a year, or a slice of those."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags
from econshrink.errors import DataError, check_count

from .periods import as_dates, frequency_near


def named_dates(given: Any, dates: pd.Index, option: str) -> Flags:
    """Mark the dates inside one such stretch. A slice includes both its ends."""
    first, last = (given.start, given.stop) if isinstance(given, slice) else (given, given)
    if isinstance(given, slice) and given.step is not None:
        raise ValueError(f"A slice in `{option}` takes no step.")
    marks = np.ones(len(dates), bool)
    try:
        if first is not None:
            marks &= _sides(first, dates)[0]
        if last is not None:
            marks &= _sides(last, dates)[1]
    except TypeError, ValueError:
        marks[:] = False
    if not marks.any():
        raise DataError(
            f"`{option}` names {given}, which is not among the dates {dates[0]} to {dates[-1]}."
        )
    return marks


def _sides(date: Any, dates: pd.Index) -> tuple[Flags, Flags]:
    """Mark those that are not before it, and those that are not after it."""
    if dates.dtype.kind in "iuf":
        number = date if isinstance(date, Real) else float(date)
        whole = isinstance(date, Integral) or str(date).isdecimal()  # a year holds its fractions
        return dates >= number, (np.floor(dates) if whole else dates) <= number
    if isinstance(date, Integral) or str(date).isdecimal():
        date = pd.Period(str(date))
    elif not isinstance(date, pd.Period):
        read = as_dates(pd.Index([date]), "date")[0]
        date = read if isinstance(read, pd.Period) else pd.Period(str(date))
    if isinstance(dates, pd.DatetimeIndex):  # a quarter may be stamped with any of its days
        dates = dates.tz_localize(None)
        length = frequency_near((dates[-1] - dates[0]).days / max(len(dates) - 1, 1))
        dates = dates.to_period(length) if length else dates
    if isinstance(dates, pd.PeriodIndex):
        return dates.end_time >= date.start_time, dates.start_time <= date.end_time
    return dates >= date.start_time, dates <= date.end_time


def read_initial(given: Any, dates: pd.Index, least: int) -> int:
    """How many of some dates come before the first forecast: a count, or its date; else half."""
    count: Any = len(dates) // 2 if given is None else given
    if not isinstance(count, Real | int):
        count = int(named_dates(given, dates, "initial").argmax())
    check_count("initial, the number of periods before the first forecast,", count, least)
    return int(count)
