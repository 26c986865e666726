"""The frames that a user's statistic is given: drawn rows, or the same rows with new noise."""

from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints, record
from econshrink.core.design.dependence import Dependence
from econshrink.core.inference.bootstrap import Scheme
from econshrink.data import columns
from econshrink.data.frames import Table
from econshrink.data.panel import Panel
from econshrink.data.sources import source
from econshrink.errors import DataError, check_between, listing


def changed(table: Table, rows: Ints | None, new: dict[Any, Any]) -> Any:
    """Some rows of the data, in its own kind of frame, with some columns replaced."""
    if not table.is_pandas:
        frame = table.data if rows is None else table.data[rows]
        backend = nw.get_native_namespace(frame)
        replaced = [nw.new_series(name, values, backend=backend) for name, values in new.items()]
        return frame.with_columns(*replaced).to_native()
    frame = table.data.copy() if rows is None else table.data.take(rows)
    if in_index := table.levels.intersection(new):
        raise DataError(f"{listing(in_index)} is in the index. Call reset_index() first.")
    if rows is not None and not table.levels:
        frame.index = pd.RangeIndex(len(frame))
    for name, values in new.items():
        frame[name] = values
    return frame


@record
class DrawnRows:
    table: Table
    order: Ints
    clusters: list[Hashable]

    def __call__(self, scheme: Scheme, k: int) -> Any:
        rows, drawn = scheme.rows(k)
        labels = dict(zip(self.clusters, drawn.groups, strict=False))
        return changed(self.table, self.order[rows], labels)


@record
class NewNoise:
    table: Table
    outcome: Hashable
    fitted: Floats
    size: Floats  # of each row's noise
    units: Ints  # whose multiplier each row takes

    def __call__(self, scheme: Scheme, k: int) -> Any:
        values = self.fitted + self.size * scheme.multipliers(k)[self.units]
        return changed(self.table, None, {self.outcome: values})


def new_noise(
    table: Table,
    dependence: Dependence,
    order: Ints,
    method: str,
    outcome: Hashable,
    fitted: Any,
    sigma: float | None,
) -> NewNoise:
    if outcome is None or fitted is None:
        raise ValueError(
            f"method={method!r} needs the name of the `outcome` and its `fitted` values."
        )
    if dependence.serial or len(dependence.groups) > (method == "wild"):
        raise ValueError(
            "The wild bootstrap takes one `cluster` column; the parametric one, none. "
            "Neither takes `hac`."
        )
    given, column = source(fitted, "fitted", "fitted"), table.select([outcome], "outcome")[outcome]
    aligned = given.index is None or table.index is None or given.index.equals(table.index)
    if len(given) != len(table) or not aligned:
        raise DataError(
            "`fitted` must have the data's length and, if it has an index, the same index."
        )
    if columns.is_category(column, outcome):
        raise DataError(f"The outcome {outcome!r} must hold numbers.")
    mean = given.encode(np.arange(len(table)), Panel(n=len(table)), False).values[:, 0].copy()
    size = columns.numbers(column) - mean
    if not np.isfinite(size).all():
        raise DataError(
            f"{outcome!r} or `fitted` has missing or infinite values. Drop those rows first."
        )
    if sigma is not None:
        check_between("sigma", sigma, 0)
        if method == "wild":
            raise ValueError("sigma is for method='parametric'.")
    if method == "parametric":
        size = np.full(len(size), sigma or np.sqrt(np.mean(size**2)))
    units = np.empty(len(table), np.int64)
    units[order] = dependence.groups[0] if dependence.dependent else np.arange(len(table))
    return NewNoise(table=table, outcome=outcome, fitted=mean, size=size, units=units)
