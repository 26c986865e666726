"""A panel's lags, initial values and unit means, whatever the order of its rows."""

from collections.abc import Hashable, Iterator, Mapping
from datetime import date

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints, record
from econshrink.errors import DataError

from . import columns
from .frames import Table
from .labels import labels


@record
class Panel:
    """Each row's unit, and its period counted from zero."""

    units: Ints
    periods: Ints

    @classmethod
    def read(
        cls, table: Table, unit: Hashable, time: Hashable, needed: bool, trends: int, levels: bool
    ) -> "Panel | None":
        """Check the panel options, and read the identifiers if some option needs them."""
        if trends and not levels:
            raise ValueError(
                "`trends` multiplies unit-level terms: add initial=True or means=True."
            )
        if (needed and time is None) or (levels and unit is None):
            raise ValueError("`lags` needs `time`; `initial` and `means` need `unit` as well.")
        if not needed:
            if unit is not None or time is not None:
                raise ValueError("`unit` and `time` serve `lags`, `initial` or `means`: set one.")
            return None
        frame = table.select([name for name in (unit, time) if name is not None], "unit and time")
        for name, column in frame.items():
            if columns.missing(column).any():
                raise DataError(
                    f"Column {name!r} identifies the panel, so it cannot have missing values."
                )
        units = np.zeros(len(frame), np.int64)
        if unit is not None:
            units = labels(frame[unit], "unit").codes()[0]
        panel = cls(units=units, periods=_periods(frame[time], time))
        if pd.Index(panel.keys).has_duplicates:
            raise DataError(
                f"Column {time!r} repeats within a unit, so the rows have no time order."
            )
        return panel

    @property
    def keys(self) -> Ints:
        return np.asarray(self.units * (self.periods.max() + 1) + self.periods)

    def lagged(self, base: Mapping[str, Floats], lags: int) -> Iterator[tuple[str, Floats]]:
        """Yield each variable's earlier values."""
        for lag in range(1, lags + 1):
            earlier = pd.Index(self.keys).get_indexer(self.keys - lag)
            known = (earlier >= 0) & (self.periods >= lag)
            for name, values in base.items():
                yield f"L{lag}.{name}", np.where(known, values[earlier], np.nan)

    def unit_terms(
        self, base: Mapping[str, Floats], initial: bool, means: bool, trends: int
    ) -> Iterator[tuple[str, Floats]]:
        """Yield the unit-level terms, and their products with time."""
        order, t = np.argsort(self.periods, kind="stable"), self.periods - self.periods.mean()
        for word, statistic, wanted in ("initial", "first", initial), ("mean", "mean", means):
            for name, values in base.items() if wanted else ():
                by_unit = pd.Series(values[order]).groupby(self.units[order]).agg(statistic)
                level = by_unit.to_numpy()[self.units]
                yield f"{name}_{word}", level
                for power in range(1, trends + 1):
                    label = f"{name}_{word}:t" + (f"^{power}" if power > 1 else "")
                    yield label, (level - np.nanmean(level)) * t**power


def _periods(column: pd.Series, name: Hashable) -> Ints:
    """Count periods from the first. Whole numbers and pandas periods keep their gaps."""
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    if isinstance(column.dtype, pd.PeriodDtype):
        column = pd.Series(column.array.asi8)
    elif column.dtype.kind == "M" or isinstance(column.iloc[0], date) or ordered:
        return np.asarray(pd.factorize(column, sort=True)[0], np.int64)
    elif columns.is_category(column, name):
        raise DataError(
            f"Column {name!r} holds labels with no order. Use numbers or dates for time."
        )
    values = columns.numbers(column)
    if (values % 1 != 0).any():
        return np.asarray(pd.factorize(values, sort=True)[0], np.int64)
    steps = (values - values.min()).astype(np.int64)
    return np.asarray(steps // max(np.gcd.reduce(steps), 1))
