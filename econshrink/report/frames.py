"""Arrays as the Series, frames and grids that results show."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from econshrink.arrays import Floats
from econshrink.core.lasso.tuning import Tuning
from econshrink.errors import check_between

from .grid import Figure, Grid, figure

if TYPE_CHECKING:
    from .summary import Summary

_THREE_DECIMALS = "t", "P>|t|"  # columns of a coefficient table


@lru_cache(maxsize=8)
def _index(names: tuple[Hashable, ...]) -> pd.Index:
    """Making an index takes as long as fitting a small model."""
    return pd.Index(names, tupleize_cols=False)


def name_index(names: Sequence[Hashable]) -> pd.Index:
    return _index(tuple(names)).view()


def series(values: Floats, names: Sequence[Hashable]) -> pd.Series:
    """A fresh Series, so that changing it cannot change the result."""
    return pd.Series(values.copy(), name_index(names), copy=False)


def make_summary(
    title: str, facts: Sequence[tuple[str, str]], grids: Sequence[Grid], notes: Sequence[str]
) -> "Summary":
    from econshrink.report.summary import Summary  # statsmodels is slow to import

    return Summary(title, facts, grids, notes)


def coefficient_table(
    estimates: Floats, errors: Floats, df: float, names: list[Hashable], alpha: float
) -> pd.DataFrame:
    """Estimates with their standard errors, t tests and intervals."""
    from scipy.special import stdtr, stdtrit

    check_between("alpha", alpha, 0, 1)
    t, half = estimates / errors, stdtrit(df, 1 - alpha / 2) * errors
    values = [estimates, errors, t, 2 * stdtr(df, -np.abs(t)), estimates - half, estimates + half]
    labels = ["coef", "std err", *_THREE_DECIMALS, f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return pd.DataFrame(np.transpose(values), name_index(names), name_index(labels))


def frame_grid(table: pd.DataFrame, corner: str = "") -> Grid:
    """Lay out a frame of numbers. Test statistics and p-values get three decimals."""
    short = [label in _THREE_DECIMALS for label in table.columns]
    rows = [
        (
            str(name),
            *(
                Figure(f"{v:.3f}") if s and v == v else figure(v)
                for v, s in zip(row, short, strict=True)
            ),
        )
        for name, row in zip(table.index, table.to_numpy(float).tolist(), strict=True)
    ]
    return Grid(
        header=[(corner, *map(str, table.columns))],
        sections=[rows],
        align="l" + "r" * table.shape[1],
    )


def tuning_table(tuning: Tuning) -> pd.DataFrame:
    """What a rule tried: any other setting that it varied, `lam`, its `score` and `se`."""
    several = len(tuning.curves) > 1
    tables = [
        pd.DataFrame(
            (c.setting if several else {}) | {"lam": c.lams, "score": c.scores, "se": c.errors}
        )
        for c in tuning.curves
    ]
    return pd.concat(tables, ignore_index=True)
