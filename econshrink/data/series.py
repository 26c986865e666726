"""Evenly spaced time series, from a frame with or without dates."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, record
from econshrink.errors import DataError, listing

from . import columns
from .frames import Table, as_frame
from .periods import as_dates
from .sources import Numbers, Source, from_frame

_UNEVEN = 1.2  # a step this many times the least is a gap; months differ by less
_NO_DATES = "If the rows are consecutive periods, pass them without dates."


@record
class Series:
    """A column for each series, and a row for each period, in order."""

    values: Floats
    names: list[Hashable]
    dates: pd.Index
    step: Any  # from one date to the next

    def following(self, count: int) -> pd.Index:
        """The dates after the last."""
        last, name = self.dates[-1], self.dates.name
        if isinstance(self.dates, pd.DatetimeIndex):
            return pd.date_range(last, periods=count + 1, freq=self.step, name=name)[1:]
        if isinstance(self.dates, pd.PeriodIndex):
            ordinals = last.ordinal + self.step * last.freq.n * np.arange(1, count + 1)
            return pd.PeriodIndex(pd.arrays.PeriodArray(ordinals, self.dates.dtype), name=name)
        return pd.Index(last + self.step * np.arange(1, count + 1), name=name)


def read_series(given: Any, time: Hashable) -> Series:
    """Dates are the column `time`, or else the only column of dates, or else the index."""
    if not isinstance(time, Hashable):
        raise DataError("`time` names one column. Combine the dates, or make them the index.")
    frame, named, index = as_frame(given, "frame", "y")
    table = Table(frame)
    values = table.numbers(table.names, "frame") if time is None else None
    numbers: Source | None = None if values is None else Numbers(table.names, named, values, index)
    if numbers is None:
        dated = [name for name, column in frame.items() if _holds_dates(column)]
        time = dated[0] if time is None and len(dated) == 1 else time
        if time is not None:
            index = pd.Index(table.select([time], "time")[time])
            frame = frame.drop(columns=[time], errors="ignore")
        numbers = from_frame(frame, named, index)
    if not isinstance(numbers, Numbers):
        text = [name for name, column in frame.items() if columns.is_category(column, name)]
        raise DataError(f"Column {listing(text)} is not numbers. If it holds dates, pass `time`.")
    if not numbers.values.size:
        raise DataError("There is no series, or no row.")
    dates = pd.RangeIndex(len(frame)) if index is None else _as_dates(index)
    values = np.array(numbers.values, order="C")
    if not dates.is_monotonic_increasing:
        if time is None and dates.dtype.kind in "iuf" and dates.is_unique:
            raise DataError(
                "The index is numbers out of order: they may be dates, or left over from sorting. "
                "Call sort_index(), or reset_index(drop=True)."
            )
        order = dates.argsort()
        dates, values = dates[order], values[order]
    step = _step(dates)
    if not numbers.finite:
        for row, j in np.argwhere(~np.isfinite(values))[:1]:
            raise DataError(
                f"Series {numbers.names[j]!r} is missing or infinite at {dates[row]}. A VAR needs "
                "every period: fill the gap, or keep a stretch without one."
            )
    return Series(values=values, names=numbers.names, dates=dates, step=step)


def _holds_dates(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date", "period")


def _as_dates(index: pd.Index) -> pd.Index:
    if isinstance(index, pd.MultiIndex) or index.hasnans:
        raise DataError(f"The dates must be one column with no missing value. {_NO_DATES}")
    return index if index.dtype.kind in "iuf" else as_dates(index, index.name or "the index")


def _step(dates: pd.Index) -> Any:
    """The spacing of sorted dates. Raise if it is uneven."""
    if isinstance(dates, pd.RangeIndex):
        return dates.step
    if not dates.is_unique:
        raise DataError(f"The date {dates[dates.duplicated()][0]} is repeated: is this a panel?")
    ticks = dates.asi8 // dates.freq.n if isinstance(dates, pd.PeriodIndex) else dates
    if isinstance(dates, pd.DatetimeIndex):
        if step := dates.freq or pd.DatetimeIndex(dates, freq="infer").freq:
            return step
        months = dates.year * 12 + dates.month
        ticks = months if months.is_unique else dates.asi8
        if dates.day_of_week.max() < 5 and dates.to_series().diff().min() == pd.Timedelta(days=1):
            days = dates.tz_localize(None).to_numpy("datetime64[D]")
            ticks = np.busday_count(days[0], days)
    gaps = np.diff(np.asarray(ticks)) if len(dates) > 1 else np.ones(1, int)
    least = gaps.min()
    for i in np.flatnonzero(gaps > _UNEVEN * least)[:1]:
        raise DataError(
            f"There is a gap between {dates[i]} and {dates[i + 1]}. A VAR needs evenly spaced "
            f"periods. {_NO_DATES}"
        )
    if isinstance(dates, pd.DatetimeIndex):
        return pd.DateOffset(months=int(least)) if ticks is months else dates[-1] - dates[-2]
    return gaps.mean() if gaps.dtype.kind == "f" else least
