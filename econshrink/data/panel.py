"""Each row's unit and period, from their roles or from the index."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from econshrink.arrays import Ints, record
from econshrink.errors import DataError, listing

from .columns import is_plain, with_nan
from .frames import Table
from .labels import Labels, named_labels
from .periods import count_periods, read_dates, same_frequency

_CALENDAR = re.compile(
    r"(^|[\W_])(f?years?|yr|date\w*|time|period|wave|quarter|qtr|month|week|day|t)$", re.I
)
_SEASON = re.compile(r"month|quarter|qtr|season|week|day|dow|hour", re.I)
_MOST_SEASONS = 53


@record
class Panel:
    """What is known of where the rows stand. A missing unit or date has the code -1."""

    n: int
    unit: Hashable = None  # their names
    time: Hashable = None
    units: Ints | None = None
    ranks: Ints | None = None  # among the dates
    dates: pd.Index = field(default_factory=lambda: pd.Index([]))  # distinct, and in order
    signs: Mapping[str, Ints] = field(default_factory=dict)  # of a panel, if there are no dates

    @cached_property
    def periods(self) -> Ints:
        """Counted from zero, so that gaps show. Without dates, each row is a period."""
        if self.ranks is None:
            return np.arange(self.n)
        return np.append(count_periods(self.dates), -1)[self.ranks]

    @property
    def no_time(self) -> str:
        """Why the order of the rows cannot stand in for time, if it cannot."""
        if not self.signs:
            return ""
        return (
            f"the rows may not be one series in order, given {next(iter(self.signs))}. Pass "
            "`time`, and for a panel `unit`, or put them in the index."
        )

    @property
    def series(self) -> list[Ints]:
        """Groupings of which one may divide the rows into series, if they are not a single one."""
        if self.ranks is None:
            return list(self.signs.values())
        if self.units is not None:
            return [self.units]
        return [self.ranks] if len(self.dates) < (self.ranks >= 0).sum() else []

    def sort(self, rows: Ints, by_time: bool = False) -> Ints:
        """Put some rows in the order of unit and then date, or of date and then unit."""
        if self.ranks is None:
            return rows
        keys = [each[rows] for each in (self.ranks, self.units) if each is not None]
        return rows[np.lexsort(keys[::-1] if by_time else keys)]

    def take(self, rows: Ints) -> Self:
        units, ranks = (each if each is None else each[rows] for each in (self.units, self.ranks))
        return replace(self, n=len(rows), units=units, ranks=ranks)

    @cached_property
    def _placed(self) -> tuple[Ints, pd.MultiIndex]:
        """The rows that have a unit and a period, and those pairs."""
        units = np.zeros(self.n, int) if self.units is None or self.ranks is None else self.units
        rows = np.flatnonzero((units >= 0) & (self.periods >= 0))
        pairs = pd.MultiIndex.from_arrays([units[rows], self.periods[rows]])
        if pairs.has_duplicates:
            where = "Name the panel's `unit`" if self.units is None else "Drop the repeats"
            raise DataError(
                f"Column {self.time or 'time'!r} repeats within a unit, so the rows have no time "
                f"order. {where}, or use a finer `time`."
            )
        return rows, pairs

    def earlier(self, lag: int) -> Ints:
        """Each row's own unit's row this many periods before, or -1."""
        (rows, pairs), found = self._placed, np.full(self.n, -1)
        wanted = pairs.set_levels(pairs.levels[1] - lag, level=1)
        found[rows] = np.append(rows, -1)[pairs.get_indexer(wanted)]
        return found

    def of_new(self, table: Table) -> "Panel":
        """Read new rows in the same way, with periods of the same length."""
        names = {"unit": self.unit, "time": self.time}
        given = {k: named_labels([v], table, k) for k, v in names.items() if v in table.known}
        new = read_panel(len(table), table.index, given)
        if self.ranks is None:
            return new
        if new.ranks is None or (new.units is None and self.units is not None):
            named = listing(name for name in names.values() if name is not None)
            raise DataError(f"The lags need the new rows' {named or 'dated index'}, as in the fit.")
        if new.dates.dtype != self.dates.dtype and _kind(new.dates) != _kind(self.dates):
            raise DataError(f"The new dates are {new.dates.dtype}; the fit's, {self.dates.dtype}.")
        dates = self.dates.union(new.dates)
        if not same_frequency(self.dates, dates):
            raise DataError(
                "The new dates do not keep to the fit's frequency, so lags would differ."
            )
        return replace(
            new, dates=dates, ranks=np.append(dates.get_indexer(new.dates), -1)[new.ranks]
        )


def _kind(dates: pd.Index) -> object:
    if isinstance(dates, pd.DatetimeIndex):
        return "dates", dates.tz is None
    return "numbers" if is_plain(dates.dtype) else dates.dtype


def read_panel(n: int, index: pd.Index | None, roles: Mapping[str, Labels]) -> Panel:
    """Read `unit` and `time` among the roles, or else from the index."""
    unit, time = _from_index(index)
    for role in {"unit", "time"}.intersection(roles):
        if roles[role].frame.shape[1] > 1:
            raise DataError(f"`{role}` must be one column, not {listing(roles[role].frame)}.")
    panel = Panel(n=n)
    if "time" in roles:
        column = roles["time"].frame.iloc[:, 0]
        ranks, dates = read_dates(column, column.name)
        panel = Panel(n=n, time=column.name, ranks=ranks, dates=dates)
        unit = None if unit is None or unit.name == column.name else unit
    elif time is not None and not time.hasnans:
        with suppress(DataError):  # nobody said that this index holds dates
            ranks, dates = read_dates(time, time.name)
            panel = Panel(n=n, time=time.name, ranks=ranks, dates=dates)
    if "unit" in roles:
        unit = roles["unit"].frame.iloc[:, 0]
    if unit is not None:
        panel = replace(panel, unit=unit.name, units=pd.factorize(with_nan(unit), sort=True)[0])
    if panel.ranks is not None:
        return panel
    return replace(panel, signs=_signs(panel, index, time is not None, roles))


def _signs(
    panel: Panel, index: pd.Index | None, dated: bool, roles: Mapping[str, Labels]
) -> dict[str, Ints]:
    """What shows that rows without dates are no single series, with the groups that it forms."""
    if panel.units is not None:
        return {f"the unit {panel.unit!r}": panel.units}
    if isinstance(index, pd.MultiIndex):
        return {f"level {k} of the index": np.asarray(codes) for k, codes in enumerate(index.codes)}
    signs = {"that the index has missing dates": np.arange(panel.n)} if dated else {}
    for role in "absorb", "cluster":
        ways = zip(roles[role].names, roles[role].codes, strict=True) if role in roles else ()
        for name, codes in ways:
            if not (_SEASON.search(name) and codes.max() < _MOST_SEASONS and np.diff(codes).all()):
                signs[f"{name!r} in `{role}`"] = codes
    return signs


def _from_index(index: pd.Index | None) -> tuple[pd.Series | None, pd.Series | None]:
    """A (unit, time) index gives both, as in linearmodels. A type or a name may tell otherwise."""
    if index is None or index.nlevels > 2:
        return None, None
    if index.nlevels == 1:
        return None, pd.Series(index) if _datedness(index) else None
    first, second = (_datedness(level) for level in index.levels)
    if first and first == second:  # such as year and quarter
        return None, None
    unit, time = (
        pd.Series(index.get_level_values(k)) for k in ((1, 0) if first > second else (0, 1))
    )
    return unit, time


def _datedness(labels: pd.Index) -> int:
    """Two for dates by their type, one by their name alone, and otherwise zero."""
    if labels.dtype.kind == "M" or labels.inferred_type in ("period", "date", "datetime"):
        return 2
    return int(isinstance(labels.name, str) and _CALENDAR.search(labels.name) is not None)
