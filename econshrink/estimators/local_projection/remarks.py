"""What in the data would make a local projection mislead."""

from collections.abc import Iterator

import numpy as np

from econshrink.arrays import Ints
from econshrink.core.design.effects import constant_within
from econshrink.core.design.rank import NEGLIGIBLE
from econshrink.data.sample import Sample

from .columns import Columns
from .reading import Series

_CLEARLY = 4  # standard errors


def cautions(series: Series, sample: Sample) -> Iterator[str]:
    rows, dependence = sample.rows.positions, sample.design.dependence
    shock = series.given["instrument" if series.given["instrument"].names else "d"]
    periods = series.panel.periods[rows]
    shared = len(np.unique(periods)) < len(rows) and constant_within(shock.values[rows, 0], periods)
    by_period = any(constant_within(way, periods) for way in dependence.groups[:2])
    if shared and not (dependence.serial or by_period):
        yield (
            f"All units share the shock {shock.names[0]!r}, but the clusters take them as "
            "independent, so the standard errors are too small. Leave `cluster` out, to cluster "
            "by period."
        )
    if series.state_labels is not None and _state_reacts(series, shock, rows):
        yield (
            f"The state {series.state_labels.name!r} moves with {shock.names[0]!r} in the same "
            "period. If the shock moves it, the responses are biased: use the state of the period "
            "before."
        )


def _state_reacts(series: Series, shock: Columns, rows: Ints) -> bool:
    """Whether the surprises in the state and in the shock go together, given their own lags."""
    pair = shock + series.given["state"]
    past = (pair + series.given["y"]).lags(series.earlier[:, :-1]).values
    rows = rows[~np.isnan(past[rows]).any(axis=1)]
    if not len(rows):
        return False
    past, now = (each[rows] - each[rows].mean(axis=0) for each in (past, pair.values))
    left = now - past @ np.linalg.lstsq(past, now)[0]
    totals = np.bincount(series.panel.periods[rows], left.prod(axis=1))
    clear = abs(totals.sum()) > _CLEARLY * np.linalg.norm(totals - totals.mean())
    return bool(clear and left[:, 1].var() > NEGLIGIBLE)
