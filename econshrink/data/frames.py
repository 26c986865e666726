"""Whatever users hold their data in, as named pandas columns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from econshrink.arrays import Floats
from econshrink.errors import DataError, listing, suggestion
from econshrink.limits import check_size

from .columns import is_plain

_PLAIN = {nw.Float64, nw.Float32, nw.Int64, nw.Int32, nw.Int16, nw.Int8, nw.Boolean}
_PLAIN |= {nw.UInt64, nw.UInt32, nw.UInt16, nw.UInt8}


class Table:
    """A pandas or polars frame, or a mapping of columns. Columns are converted when asked for."""

    def __init__(self, data: Any) -> None:
        indexed = isinstance(data, pd.DataFrame)
        if isinstance(data, Mapping):
            indexes = [column.index for column in data.values() if isinstance(column, pd.Series)]
            if not all(index.equals(indexes[0]) for index in indexes):
                raise DataError(f"The indexes of {listing(data)} differ. Align them in one frame.")
            data, indexed = pd.DataFrame(data), bool(indexes)
        self.is_pandas = isinstance(data, pd.DataFrame)
        self.data: Any = data if self.is_pandas else nw.from_native(data, pass_through=True)
        if isinstance(self.data, nw.LazyFrame):
            raise DataError("The data is a lazy frame. Call .collect() on it first.")
        if not self.is_pandas and not isinstance(self.data, nw.DataFrame):
            raise DataError(f"The data must be a data frame, not {type(data).__name__}.")
        self.index: pd.Index | None = data.index if indexed else None
        self.names: list[Hashable] = data.columns.tolist() if self.is_pandas else self.data.columns
        levels = data.index.names if self.is_pandas else []  # a panel's identifiers are often there
        self.levels = {name for name in levels if name is not None}.difference(self.names)
        self.known = self.levels.union(self.names)

    def __len__(self) -> int:
        return len(self.data)

    def dated(self) -> list[Hashable]:
        """The columns of dates."""
        if self.is_pandas:
            kinds = self.data.dtypes.items()
            return [k for k, v in kinds if v.kind == "M" or isinstance(v, pd.PeriodDtype)]
        return [name for name, dtype in self.data.schema.items() if dtype in (nw.Date, nw.Datetime)]

    def require(self, names: Sequence[Hashable], role: str) -> None:
        """Raise unless each name is that of exactly one column."""
        unknown = [name for name in names if name not in self.known]
        if unknown:
            hints = "".join(suggestion(name, self.names) for name in unknown[:3])
            raise DataError(f"`{role}` names {listing(unknown)}, not found in the data.{hints}")
        if len(self.known) - len(self.levels) < len(self.names):
            twice = [name for name in dict.fromkeys(names) if self.names.count(name) > 1]
            if twice:
                raise DataError(f"More than one column is called {listing(twice)}. Rename them.")

    def numbers(self, names: Sequence[Hashable], role: str) -> Floats | None:
        """Some columns as floats, with no frame between; None unless they are plain numbers."""
        self.require(names, role)
        if not names or self.levels.intersection(names):
            return None
        check_size(len(self), len(names), "The data")
        if not self.is_pandas:
            part = self.data if names == self.names else self.data.select(names)
            plain = all(type(dtype) in _PLAIN for dtype in part.schema.values())
            return part.to_numpy().astype(float, copy=False) if plain else None
        if len(names) == 1:
            part = self.data[names[0]]
            dtypes = [part.dtype]
        else:
            places = {name: j for j, name in enumerate(self.names)}
            whole = names == self.names
            part = self.data if whole else self.data.take([places[n] for n in names], axis=1)
            dtypes = part.dtypes.tolist()
        plain = all(isinstance(dtype, np.dtype) and is_plain(dtype) for dtype in set(dtypes))
        return part.to_numpy(float).reshape(len(self), len(names)) if plain else None

    def select(self, names: Sequence[Hashable], role: str) -> pd.DataFrame:
        """Return some columns as a pandas frame."""
        names = list(dict.fromkeys(names))
        self.require(names, role)
        if extra := self.levels.intersection(names):
            frame = self.data.loc[:, [name for name in names if name not in extra]]
            for name in extra:
                frame[name] = self.data.index.get_level_values(name)
            return frame.loc[:, names]
        if self.is_pandas:
            return self.data if names == self.names else self.data.loc[:, names]
        part = self.data.select(names)
        columns = {name: _to_pandas(part[name]) for name in names}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)), copy=False)


def _to_pandas(column: Any) -> pd.Series:
    """Convert a narwhals column without pyarrow, keeping integers exact and categories in order."""
    if column.dtype.is_integer() and column.null_count():
        missing = column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(np.array(column.fill_null(0).to_numpy()), missing))
    if column.dtype == nw.Enum:
        return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories))
    if column.dtype == nw.Categorical:
        return pd.Series(pd.Categorical(column.to_list()))
    return pd.Series(column.to_numpy(), copy=False)


def as_frame(given: Any, role: str, stem: str) -> tuple[pd.DataFrame, bool, pd.Index | None]:
    """Return any array-like as a frame, whether it had its own names, and its pandas index."""
    if not isinstance(given, pd.Series | pd.DataFrame | np.ndarray | list | tuple):
        native = nw.from_native(given, allow_series=True, pass_through=True)
        if isinstance(native, nw.Series):
            return *as_frame(_to_pandas(native).rename(native.name or None), role, stem)[:2], None
        if isinstance(native, nw.DataFrame | nw.LazyFrame | Mapping):
            table = Table(given)
            return table.select(table.names, role), True, table.index
        if isinstance(given, pd.MultiIndex):
            return as_frame(given.to_frame(index=False), role, stem)[0], True, None
        if isinstance(given, pd.Index | pd.api.extensions.ExtensionArray):
            return *as_frame(pd.Series(given), role, stem)[:2], None
        if isinstance(given, str):
            raise DataError(f"`{role}` is the text {given!r}. To name columns, use from_formula.")
    if isinstance(given, list | tuple) and any(isinstance(each, pd.Series) for each in given):
        names = [getattr(each, "name", None) for each in given]
        if None in names or len(set(names)) < len(names):
            names = list(default_names(stem, len(given)))
        return as_frame(dict(zip(names, given, strict=True)), role, stem)
    index = given.index if isinstance(given, pd.Series | pd.DataFrame) else None
    if isinstance(given, pd.Series) and given.name is not None:
        return given.to_frame(), True, index
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        if not given.columns.is_unique:
            Table(given).require(given.columns.tolist(), role)
        return given, True, index
    if index is None:
        array = np.array(given, object) if isinstance(given, list | tuple) else given
        given = as_matrix(array, role)
    frame = pd.DataFrame(given).infer_objects()
    return frame.set_axis(default_names(stem, frame.shape[1]), axis=1), False, index


def is_sparse(given: Any) -> bool:
    """Whether it is one of scipy's sparse arrays or matrices."""
    return hasattr(given, "tocsr")


def as_matrix(given: Any, role: str) -> Any:
    """Return an array-like as a two-dimensional array."""
    if is_sparse(given):
        width = given.shape[-1] ** (given.ndim - 1)
        check_size(given.shape[0], width, f"Made dense for this model, `{role}`")
        given = given.toarray()
    if isinstance(given, np.ma.MaskedArray):
        given = np.ma.filled(given.astype(float), np.nan)
    array = np.asarray(given)
    if array.ndim not in (1, 2):
        raise DataError(f"`{role}` must have one or two dimensions, not {array.ndim}.")
    return array if array.ndim == 2 else array[:, None]


def default_names(stem: str, count: int) -> list[Hashable]:
    """x1, x2, ...; a lone outcome or treatment is just y or d."""
    if count == 1 and stem not in ("x", "z", "w"):
        return [stem]
    return [f"{stem}{j}" for j in range(1, count + 1)]
