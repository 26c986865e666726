"""Builds a dictionary of candidate controls from a few variables."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, combinations
from math import comb

import numpy as np
import pandas as pd

from econshrink.arrays import Floats
from econshrink.core.design.duplicates import redundant_columns
from econshrink.errors import DataError, check_count, listing

from . import columns as column_types
from .frames import Table, as_frame
from .limits import check_size
from .panel import Panel
from .sample import Data

Columns = dict[str, Floats]
_KNOT_DIGITS = 6  # of its variable's spread, in a knot's name


def expand(
    data: Data,
    columns: Sequence[Hashable] | None = None,
    *,
    degree: int = 2,
    interactions: int = 2,
    splines: int = 0,
    missing: bool = False,
    unit: Hashable | None = None,
    time: Hashable | None = None,
    lags: int = 0,
    initial: bool = False,
    means: bool = False,
    trends: int = 0,
) -> pd.DataFrame:
    """Return the variables with their powers, products and other transforms.

    Numbers are centred before they are multiplied. A raw variable and its raw square are so
    alike that the lasso misses a U shape that needs both. Dummies stay zero or one.

    Parameters
    ----------
    data : frame
    columns : list of names, optional
        The variables; by default all but `unit` and `time`. Categories become dummies.
    degree : int
        The highest power of each variable: ``age^2``.
    interactions : int
        The most variables in one product: ``age:income``. With 1 there are none.
    splines : int
        Knots, at equally spaced quantiles, of a linear spline in each variable: ``(age-40)+``.
    missing : bool
        Fill missing values with the mean (zero for a dummy), and add ``age_missing``. Otherwise
        they stay missing, and a model drops their rows.
    unit, time : names
        A panel's identifiers, for the options below. Without `unit`, one time series.
    lags : int
        Values one to `lags` periods back, missing where that period is: ``L1.age``.
    initial, means : bool
        Each unit's first observed value and its mean: ``age_initial``, ``age_mean``.
    trends : int
        Multiply those by time up to this power: ``age_mean:t^2``.

    Returns
    -------
    DataFrame
        It has the index of `data`. Constant and duplicate columns are left out, and
        ``attrs["dropped"]`` gives the reason for each.

    Examples
    --------
    >>> import pandas as pd, econshrink as es
    >>> people = pd.DataFrame({"age": [25, 31, 40, 58, 47], "union": [0, 1, 1, 0, 0]})
    >>> list(es.expand(people))
    ['age', 'union', 'age^2', 'age:union']
    """
    check_count("degree", degree, 1)
    check_count("interactions", interactions, 1)
    check_count("splines", splines, 0)
    check_count("lags", lags, 0)
    check_count("trends", trends, 0)
    frame, _, index = as_frame(data, "data", "x")
    table = Table(frame)
    panel = Panel.read(table, unit, time, bool(lags or initial or means), trends, initial or means)
    if columns is None:
        columns = [name for name in table.names if name not in (unit, time)]
    frame = table.select([columns] if isinstance(columns, str) else list(columns), "columns")

    levels = {
        name: column_types.categories(column[~column_types.missing(column)]).cat.categories
        for name, column in frame.items()
        if column_types.is_category(column, name)
    }
    widths = [len(levels[name]) - 1 if name in levels else 1 for name in frame.columns]
    each = degree + splines + missing + lags * (1 + missing) + (initial + means) * (1 + trends)
    most = sum(widths) * each + _count_products(widths, interactions)
    check_size(len(frame), most, "The dictionary")

    groups = [_encode(frame[name], name, levels.get(name)) for name in frame.columns]
    base = {name: values for group in groups for name, values in group.items()}
    lagged = dict(panel.lagged(base, lags)) if panel else {}
    extra = lagged | dict(panel.unit_terms(base, initial, means, trends)) if panel else {}
    indicators: Columns = {}
    if missing:
        for name, group in zip(frame.columns, groups, strict=True):
            indicators |= _fill(str(name), group)
        for name, values in extra.items():
            gaps = _fill(name, {name: values})
            indicators |= gaps if name in lagged else {}
    out, names = np.empty((most, len(frame))), list[str]()
    transforms = _transforms(groups, degree, interactions, splines)
    for name, values in chain(base.items(), indicators.items(), extra.items(), transforms):
        out[len(names)] = values
        names.append(name)

    reasons = redundant_columns(out[: len(names)])
    keep = [j for j in range(len(names)) if j not in reasons]
    for row, j in enumerate(keep):
        out[row] = out[j]
    result = pd.DataFrame(out[: len(keep)].T, index, [names[j] for j in keep], copy=False)
    if result.columns.has_duplicates:
        clashes = listing(result.columns[result.columns.duplicated()])
        raise DataError(f"The data already has a different column called {clashes}. Rename it.")
    result.attrs["dropped"] = {
        names[j]: "constant" if twin is None else f"duplicate of {names[twin]!r}"
        for j, twin in reasons.items()
    }
    return result


def _count_products(widths: list[int], order: int) -> int:
    """How many products of 2 to `order` columns there are, each from a different variable."""
    if set(widths) <= {1}:
        return sum(comb(len(widths), k) for k in range(2, min(order, len(widths)) + 1))
    counts = [1] + [0] * min(order, len(widths))
    for width in widths:
        for k in range(len(counts) - 1, 0, -1):
            counts[k] += width * counts[k - 1]
    return sum(counts[2:])


def _encode(column: pd.Series, name: Hashable, levels: pd.Index | None) -> Columns:
    """A variable as float columns of its own."""
    if levels is not None:
        codes = column_types.codes_among(column, levels, name)
        dummies = (np.where(codes < 0, np.nan, codes == k) for k in range(1, len(levels)))
        return dict(zip(column_types.dummy_names(name, levels), dummies, strict=True))
    values = np.array(column_types.numbers(column))
    if np.isinf(values).any():
        raise DataError(
            f"Column {name!r} has infinite values. Is it log(0)? Set them to NaN or fix them."
        )
    if np.isnan(values).all():
        raise DataError(f"Column {name!r} has only missing values. Leave it out.")
    return {str(name): values}


def _is_dummy(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _fill(name: str, group: Columns) -> Columns:
    """Fill a variable's gaps in place, and return their indicator if it has any."""
    indicator = {}
    for values in group.values():
        gaps = np.isnan(values)
        if gaps.any():
            values[gaps] = 0.0 if _is_dummy(values) else np.nanmean(values)
            indicator[f"{name}_missing"] = gaps * 1.0
    return indicator


def _transforms(
    groups: list[Columns], degree: int, interactions: int, splines: int
) -> Iterator[tuple[str, Floats]]:
    centred = []
    for group in groups:
        centred.append({n: v if _is_dummy(v) else v - np.nanmean(v) for n, v in group.items()})
        for name, values in group.items():
            if not _is_dummy(values):
                yield from ((f"{name}^{k}", centred[-1][name] ** k) for k in range(2, degree + 1))
                levels = np.arange(1, splines + 1) / (splines + 1)
                knots = np.unique(np.nanquantile(values, levels, method="lower")) if splines else ()
                mean_in_spreads = abs(np.nanmean(values)) / (np.nanstd(values) or 1)
                digits = _KNOT_DIGITS + int(np.log10(1 + mean_in_spreads))
                for knot in knots:
                    yield f"({name}{-knot + 0.0:+.{digits}g})+", np.maximum(values - knot, 0.0)
    for order in range(2, min(interactions, len(groups)) + 1):
        for chosen in combinations(centred, order):
            yield from _products(chosen)


def _products(groups: Sequence[Columns]) -> Iterator[tuple[str, Floats]]:
    if len(groups) == 1:
        yield from groups[0].items()
        return
    for first, left in _products(groups[:-1]):
        yield from ((f"{first}:{last}", left * right) for last, right in groups[-1].items())
