"""Identifiers: the columns that say which cluster or fixed effect a row belongs to."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Ints, record
from econshrink.errors import DataError, listing

from . import columns
from .frames import Table, as_frame
from .sources import missing_by_column


@record
class Levels:
    """The groups that some columns formed in the sample, in the order of their codes."""

    columns: tuple[Hashable, ...]
    values: pd.DataFrame

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Return the code of each row of new data, or -1 if missing. Refuse new groups."""
        keys, known = self._keys(frame), self._keys(self.values)
        absent = np.any([columns.missing(frame[name]) for name in self.columns], axis=0)
        codes = np.full(len(frame), -1)
        levels = pd.Index(known.tolist(), dtype=object, tupleize_cols=False)
        codes[~absent] = columns.codes_among(keys[~absent], levels, _name(self.columns))
        return codes

    def _keys(self, frame: pd.DataFrame) -> pd.Series:
        parts = [frame[name] for name in self.columns]
        if len(parts) == 1:
            return parts[0]
        return pd.Series(list(zip(*(part.tolist() for part in parts), strict=True)), dtype=object)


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
        return missing_by_column(self.frame)

    def codes(self) -> Ints:
        """Number the groups of each way by first appearance. Labels are never made floats."""
        codes = np.empty((len(self.ways), len(self.frame)), np.int64)
        for way, out in zip(self.ways, codes, strict=True):
            out[:] = self._factorize(way[0])
            for name in way[1:]:
                other = self._factorize(name)
                out[:] = pd.factorize(out * (other.max() + 1) + other)[0]
        return codes

    def levels(self, rows: Ints, codes: Ints) -> list[Levels]:
        """Describe the groups that `codes` gives to `rows`."""
        found = []
        for way, code in zip(self.ways, codes, strict=True):
            example = np.empty(code.max() + 1, np.int64)
            example[code] = rows
            found.append(Levels(columns=way, values=self.frame.take(example)))
        return found

    def _factorize(self, name: Hashable) -> Any:
        column = self.frame[name]
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if column.dtype == object or isinstance(column.dtype, pd.StringDtype):
            spelt = pd.Index([str(value).strip() for value in values.dropna()], dtype=object)
            clashes = spelt[spelt.duplicated() & (spelt != "")]
            if len(clashes):
                raise DataError(
                    f"Column {name!r} has labels that differ only in type or in spaces "
                    f"({listing(clashes, 3)}). Clean it with .astype(str).str.strip()."
                )
        return codes


def labels(given: Any, role: str) -> Labels:
    """Wrap whatever was given for `cluster` or `absorb`: each column is a way to group."""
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
