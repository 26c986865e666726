"""Reads an event study's controls, which are needed only before treatment."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.data.labels import Labels
from econshrink.data.panel import Panel
from econshrink.data.rows import Rows, choose_rows
from econshrink.data.sources import Block, Numbers, Source, all_finite
from econshrink.errors import DataError, listing
from econshrink.limits import check_size


@record
class Layout:
    """Where each of some rows lies, by period and unit."""

    period_of: Ints
    unit_of: Ints
    shape: tuple[int, int]

    def spread(self, values: Floats, whole: bool = True) -> Floats:
        """Columns by period, column and unit. If `whole` and none ever changes, for one period."""
        same = self.unit_of[1:] == self.unit_of[:-1]
        if whole and not ((values[1:] != values[:-1]).any(axis=1) & same).any():
            wide, first = np.full((1, values.shape[1], self.shape[1]), np.nan), np.r_[True, ~same]
            wide[0][:, self.unit_of[first]] = values[first].T
            return wide
        check_size(self.shape[0] * self.shape[1], values.shape[1], "The panel")
        wide = np.full((self.shape[0], values.shape[1], self.shape[1]), np.nan)
        wide[self.period_of, :, self.unit_of] = values
        return wide


def read_controls(
    offered: Mapping[str, Source],
    groups: Mapping[str, Labels],
    rows: Rows,
    layout: Layout,
    untreated: Flags,
) -> tuple[dict[str, Block], Floats]:
    """Each role's columns, and their values where a row is untreated and has them all.

    `untreated` marks those among all the rows as given.
    """
    if not offered:
        return {}, np.empty((1, 0, layout.shape[1]))
    offered = {role: _carried(each, rows.panel, untreated) for role, each in offered.items()}
    complete, blocks = rows, dict[str, Block]()
    if len(rows.positions) == rows.total and not any(each.missing() for each in offered.values()):
        blocks = {k: v.encode(rows.positions, rows.panel, k == "X") for k, v in offered.items()}
    if not blocks or not all(all_finite(block.values) for block in blocks.values()):
        complete, blocks, _ = choose_rows(offered, groups, False, None, ("X",), False, True)
    places = np.full(rows.total, -1)
    places[complete.positions] = np.arange(len(complete.positions))
    places, wanted = places[rows.positions], untreated[rows.positions]
    if not (used := wanted & (places >= 0)).any():
        raise DataError(f"No untreated row has all the controls: see {listing(complete.missing)}.")
    values = np.hstack([block.values[block.rows[places[used]]] for block in blocks.values()])
    whole = not np.isin(layout.unit_of[wanted & ~used], layout.unit_of[used]).any()
    layout = replace(layout, period_of=layout.period_of[used], unit_of=layout.unit_of[used])
    return blocks, layout.spread(values, whole)


def _carried(source: Any, panel: Panel, untreated: Flags) -> Source:
    """Fill the gaps of each variable that never changes within an untreated unit."""
    if not (gaps := source.missing()):
        return source  # type: ignore[no-any-return]
    order = panel.sort(np.flatnonzero(untreated))
    if isinstance(source, Numbers):
        values = np.array(source.values)
        for name, column in zip(source.names, values.T, strict=True):
            if name in gaps:
                column[:] = column[_donors(pd.Series(column), gaps[name], panel, order)]
        return replace(source, values=values)
    source = copy(source)
    source.frame = frame = source.frame.copy()
    for name in gaps.keys() & set(frame.columns):
        frame[name] = frame[name].array.take(_donors(frame[name], gaps[name], panel, order))
    return source  # type: ignore[no-any-return]


def _donors(column: pd.Series, absent: Flags, panel: Panel, order: Ints) -> Ints:
    """The row that each takes its value from, given the untreated ones in order.

    Unless some unit has it twice, nothing shows that it is fixed, so it is only carried forward.
    """
    assert panel.units is not None
    donors, seen = np.arange(len(column)), order[~absent[order]]
    again, codes = np.diff(panel.units[seen]) == 0, pd.factorize(column.iloc[seen])[0]
    if not (again & (np.diff(codes) != 0)).any():
        first, starts = np.full(len(panel.labels), -1), np.r_[True, ~again][: len(seen)]
        first[panel.units[seen[starts]]] = seen[starts]
        own = first[panel.units[order]]
        fills = (own >= 0) & (again.any() | (panel.periods[order] >= panel.periods[own]))
        donors[order[fills]] = own[fills]
    return donors
