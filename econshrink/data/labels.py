"""Identifiers: the columns that give a row its cluster, fixed effect, unit or period."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Ints, record
from econshrink.errors import DataError, listing

from . import columns
from .categories import check_labels, codes_among
from .frames import Table, as_frame


@record
class Levels:
    """The groups that some columns formed in the sample, in the order of their codes."""

    columns: tuple[Hashable, ...]
    values: pd.DataFrame
    dropped: pd.DataFrame  # the rows that were left out
    singletons: pd.DataFrame  # those among them that were such

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Return the code of each row of new data, or -1 if it has none. Refuse new groups."""
        present = ~np.any([columns.missing(frame[name]) for name in self.columns], axis=0)
        keys, known = self._keys(frame[present]), self._keys(self.values)
        unknown = ~keys.isin(known)
        alone = keys[unknown & keys.isin(self._keys(self.singletons))]
        if len(alone):
            raise DataError(
                f"The level {listing(alone.unique())} of {_name(self.columns)!r} was dropped from "
                "the fit as a singleton, so it has no effect to predict with. Leave those rows "
                "out, or fit with drop_singletons=False."
            )
        codes = np.full(len(frame), -1)
        levels = pd.Index(known.tolist(), object, tupleize_cols=False)
        lost = unknown & keys.isin(self._keys(self.dropped))  # as a lag's first year is
        present[present] = ~lost
        codes[present] = codes_among(keys[~lost], levels, _name(self.columns))
        return codes

    def _keys(self, frame: pd.DataFrame) -> pd.Series:
        if len(self.columns) == 1:
            return frame[self.columns[0]]
        parts = [frame[name].tolist() for name in self.columns]
        return pd.Series(list(zip(*parts, strict=True)), dtype=object)


def _name(way: tuple[Hashable, ...]) -> str:
    return ":".join(map(str, way))


@record
class Labels:
    """One or more ways to group the rows, each by one column or by several together."""

    frame: pd.DataFrame
    ways: list[tuple[Hashable, ...]]
    index: pd.Index | None

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return [_name(way) for way in self.ways]

    def missing(self) -> dict[Hashable, Flags]:
        return columns.missing_by_column(self.frame)

    @cached_property
    def codes(self) -> Ints:
        """Number the groups of each way by first appearance. Labels are never made floats."""
        codes = np.empty((len(self.ways), len(self.frame)), np.int64)
        for way, out in zip(self.ways, codes, strict=True):
            out[:] = self._factorize(way[0])
            for name in way[1:]:
                other = self._factorize(name)
                out[:] = pd.factorize(out * (other.max() + 1) + other)[0]
        return codes

    def levels(self, rows: Ints, codes: Ints, singletons: Ints) -> list[Levels]:
        """Describe the groups that `codes` gives to `rows`."""
        found, dropped = [], self.frame.take(np.delete(np.arange(len(self)), rows))
        alone = self.frame.take(singletons)
        for way, code in zip(self.ways, codes, strict=True):
            example = np.empty(code.max() + 1, np.int64)
            example[code] = rows
            values = self.frame.take(example)
            found.append(Levels(columns=way, values=values, dropped=dropped, singletons=alone))
        return found

    def emptied(self, lost: Ints, kept: Ints) -> dict[Hashable, list[Hashable]]:
        """For each way, the groups that have some of the `lost` rows, and none that is kept."""
        found: dict[Hashable, list[Hashable]] = {}
        for way, codes in zip(self.ways, self.codes if len(lost) else (), strict=False):
            gone = lost[np.bincount(codes[kept], minlength=codes.max() + 1)[codes[lost]] == 0]
            if len(first := gone[np.unique(codes[gone], return_index=True)[1]]):
                parts = [self.frame[name].iloc[first].tolist() for name in way]
                found[_name(way)] = list(zip(*parts, strict=True)) if way[1:] else parts[0]
        return found

    def _factorize(self, name: Hashable) -> Any:
        column = self.frame[name]  # Stata's missing values cannot be hashed
        column = columns.with_nan(column) if column.dtype == object else column
        codes, values = pd.factorize(column, use_na_sentinel=False)
        check_labels(values, name)
        return codes


def labels(given: Any, role: str) -> Labels:
    """Wrap whatever was given for a role of labels: each column is a way to group."""
    if isinstance(given, Labels):
        return given
    if isinstance(given, list | tuple) and 0 < len(given) < np.size(given[0]):
        if len({len(each) for each in given}) > 1:
            raise DataError(f"The columns of `{role}` differ in length.")
        if not any(isinstance(each, pd.Series) for each in given):
            given = {f"{role}{j}": each for j, each in enumerate(given, 1)}
    frame, _, index = as_frame(given, role, role)
    if frame.shape[1] == 0:
        raise DataError(f"`{role}` has no columns. Leave it out instead.")
    return Labels(frame=frame, ways=[(name,) for name in frame.columns], index=index)


def named_labels(spec: str | list[Hashable], table: Table, role: str) -> Labels:
    """Read a list of names, or text such as "firm + state:year"."""
    terms = spec if isinstance(spec, list) else [spec] if spec in table.known else spec.split("+")
    ways: list[tuple[Hashable, ...]] = []
    for term in terms:
        if term in table.known or not isinstance(term, str):
            ways.append((term,))
        else:
            parts = [part.strip() for part in term.replace("^", ":").split(":")]
            parts = [part[2:-1] if part.startswith("C(") else part for part in parts]
            ways.append(tuple(part.strip("` ") for part in parts))
    frame = table.select([name for way in ways for name in way], role)
    return Labels(frame=frame, ways=list(dict.fromkeys(ways)), index=table.index)
