"""What a column holds: numbers, categories or labels. Nothing ambiguous is guessed."""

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
    absent = column.isna().to_numpy(bool)
    if column.dtype.kind == "f":  # nullable and Arrow floats may hold NaN as well as NA
        return np.isnan(numbers(column))
    if not is_plain(column.dtype) and column.dtype.kind not in "mM":
        blank = [value for value in column[~absent].unique() if _is_blank(value)]
        if blank:
            return np.asarray(absent | column.isin(blank).to_numpy(bool))
    return np.asarray(absent)


def _is_blank(value: object) -> bool:
    return (
        not value.strip() if isinstance(value, str) else type(value).__name__ == "StataMissingValue"
    )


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


def categories(column: pd.Series) -> pd.Series:
    """Return a column as a categorical of the levels that it has, in their own or sorted order."""
    return column.astype("category").cat.remove_unused_categories()


def dummy_names(name: Hashable, levels: pd.Index) -> list[str]:
    """Name a dummy for each level but the first, as formulaic does."""
    return [f"{name}[T.{level}]" for level in levels[1:]]


def codes_among(column: pd.Series, levels: pd.Index, name: Hashable) -> Any:
    """Return each value's position among known levels, or -1 if missing. Refuse new levels."""
    codes = pd.Index(levels, dtype=object).get_indexer(column.astype(object))
    unseen = (codes < 0) & ~missing(column)
    if unseen.any():
        raise DataError(
            f"Column {name!r} has the category {listing(column[unseen].unique())}, which was "
            "unseen when the model was fitted. Drop or recode those rows."
        )
    return codes
