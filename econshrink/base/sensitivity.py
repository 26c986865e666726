"""How a result changes with its penalties."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from econshrink.arrays import Floats
from econshrink.errors import ConvergenceError, DataError

if TYPE_CHECKING:
    from .guarded import GuardedResult

_HEAVIER, _LIGHTER = 2 ** (np.arange(60) / 2), 2 ** -(np.arange(1, 13) / 2)  # the default scales
_MOST_SELECTED, _MOST_FOR_ALL = 1 / 2, 3 / 4  # shares of the rows that they may spend on controls


def sensitivity_table(
    result: GuardedResult, scales: ArrayLike | None, alpha: float
) -> pd.DataFrame:
    """The coefficients at each scale, indexed by scale and treatment."""
    if scales is not None and not np.size(scales):
        raise ValueError("scales must be one or more numbers.")
    if result.lam.isna().all():
        raise ValueError("sensitivity() varies the lassos' penalties, and this fit has none.")
    given = () if scales is None else np.ravel(scales).tolist()
    fits = {float(s): result._at(s) for s in given} or dict(_whole_range(result))
    ordered = sorted((fits or {1.0: result.unguarded}).items(), reverse=True)
    tables = {s: r._coefficients(alpha).assign(**r._counted()) for s, r in ordered}
    table = pd.concat(tables, names=["scale", "treatment"])
    if result._method.guard:
        own = result._coefficients(alpha).assign(**result._counted(), fit="default")
        table["fit"] = np.where(table.index.get_level_values(0) == 1, "published", "")
        place = int((table.selected <= len(result.selected)).cummin().sum())
        own = pd.concat({np.nan: own}, names=table.index.names)
        table = pd.concat([table.iloc[:place], own, table.iloc[place:]])
    return table


def _whole_range(result: GuardedResult) -> Iterator[tuple[float, GuardedResult]]:
    rows = result.nobs - result._design.absorbed
    for scale, fit in _along(result, _HEAVIER):
        yield scale, fit
        if not any(each.selected.any() for each in fit._estimate.selections):
            break
    for scale, fit in _along(result, _LIGHTER):
        if len(fit.selected) > _MOST_SELECTED * rows:
            break
        yield scale, fit
    if result.n_candidates < _MOST_FOR_ALL * rows:
        yield from _along(result, np.zeros(1))


def _along(result: GuardedResult, scales: Floats) -> Iterator[tuple[float, GuardedResult]]:
    """The fits up to the first that fails, as one that reproduces the treatment does."""
    with suppress(DataError, ConvergenceError):
        yield from ((scale, result._at(scale)) for scale in scales.tolist())
