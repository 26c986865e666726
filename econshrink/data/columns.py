"""What a column holds: numbers or categories. Nothing ambiguous is guessed."""

import re
from collections.abc import Hashable
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Floats
from econshrink.errors import DataError, listing

# Such as 1.5, "1,5", 1 234, $12, 5%, 1e-3, <5, and Stata's missing values "." and ".a".
_NUMBER = re.compile(
    r"[\s$€£<>(+\-\u2212]*(\d[\d\s.,']*|[.,]\d+)([eE][+-]?\d+)?[\s%)$€£]*|\s*\.[a-z]?\s*"
)


def is_plain(dtype: Any) -> bool:
    """Whether a dtype holds real numbers or booleans."""
    return dtype.kind in "fiub"


def missing(column: pd.Series) -> Flags:
    """Mark missing values, including the blank text that Stata and spreadsheets use for them."""
    if column.dtype.kind == "f":  # nullable and Arrow floats may hold NaN as well as NA
        return np.isnan(numbers(column))
    absent = np.array(column.isna(), bool)
    if is_plain(column.dtype) or column.dtype.kind in "mM":
        return absent
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
        absent |= [type(value).__name__ == "StataMissingValue" for value in column]
    known = column[~absent]
    if blank := [
        value for value in known.unique().tolist() if isinstance(value, str) and not value.strip()
    ]:
        absent[~absent] = known.isin(blank)
    return absent


def missing_by_column(frame: pd.DataFrame) -> dict[Hashable, Flags]:
    """Mark the missing rows of each column that has any."""
    marks = ((name, missing(column)) for name, column in frame.items())
    return {name: absent for name, absent in marks if absent.any()}


def with_nan(column: pd.Series) -> pd.Series:
    """Return a column in which pandas knows every missing value for one."""
    if column.dtype.kind not in "OU" or not (absent := missing(column)).any():
        return column
    return column.mask(absent)


def _is_real(value: object) -> bool:
    return isinstance(value, Number | np.bool_) and not isinstance(value, complex | np.timedelta64)


def is_category(column: pd.Series, name: Hashable) -> bool:
    """Whether a column holds categories rather than numbers. Raise if it holds neither clearly."""
    if is_plain(column.dtype):
        return False
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    values = list(column[~missing(column)].unique())
    text = [value for value in values if isinstance(value, str)]
    numbers = [value for value in values if _is_real(value)]
    if declared and text and numbers:
        raise DataError(
            f"Column {name!r} is a partly labelled number: it has labels ({listing(text, 3)}) and "
            f"numbers ({listing(numbers, 3)}). Read it with convert_categoricals=False to use "
            f"the numbers, or write C({name}) in a formula to use categories."
        )
    if declared:
        return True
    if len(text) + len(numbers) < len(values):
        raise DataError(
            f"Column {name!r} holds {column.dtype} values such as {values[0]!r}, which are not "
            "real numbers. Convert it; for a date, take the year or the days elapsed."
        )
    numeric_text = [value for value in text if _NUMBER.fullmatch(value)]
    if text and (numbers or 2 * len(numeric_text) >= len(text)):
        raise DataError(
            f"Column {name!r} holds numbers stored as text, such as {listing(_oddest(text), 3)}. "
            "Convert it with pd.to_numeric (or read the file with `decimal` or `na_values`). "
            'If these are codes, use .astype("category").'
        )
    return bool(text)


def _oddest(text: list[str]) -> list[str]:
    """The three values least like a clean number, as they are what the user must look for."""
    return sorted(text, key=lambda value: bool(re.fullmatch(r"-?\d+(\.\d+)?", value)))[:3]


def numbers(column: pd.Series) -> Floats:
    """Return a column of numbers as float64, with NaN for what is missing."""
    if not is_plain(column.dtype):
        column = column.astype(object).mask(missing(column))
    return np.asarray(column.to_numpy(float, na_value=np.nan))
