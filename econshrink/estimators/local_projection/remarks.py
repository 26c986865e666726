"""What in the data would make a local projection mislead."""

from collections.abc import Iterator

import numpy as np

from econshrink.core.design.effects import constant_within
from econshrink.data.sample import Sample

from .method import Chosen, Projection
from .reading import Series

_CLEARLY = 4  # standard errors


def cautions(series: Series, sample: Sample, method: Projection, chosen: Chosen) -> Iterator[str]:
    design, rows, periods = sample.design, sample.rows.positions, method.paths.periods
    shock = series.given["instrument" if series.given["instrument"].names else "d"]
    values, name = shock.values[rows, 0], shock.names[0]
    by_period = (constant_within(way, periods) for way in design.dependence.groups[:2])
    is_panel = len(np.unique(periods)) < design.n
    if is_panel and constant_within(values, periods) and not design.dependence.serial:  # noqa: SIM102
        if not any(by_period):
            yield (
                f"All units share the shock {name!r}, but the clusters take them as independent, "
                "so the standard errors are too small. Leave `cluster` out, to cluster by period."
            )
    if series.state_labels is not None:
        yield from _reacting_state(series, sample, chosen, values, name)


def _reacting_state(
    series: Series, sample: Sample, chosen: Chosen, shock: np.ndarray, name: object
) -> Iterator[str]:
    """Compare the state's change with the shock, net of the lags alone."""
    rows, state = sample.rows.positions, series.given["state"]
    own = series.given["d"] + series.given["y"] + series.given["instrument"] + state
    past = own.lags(series.earlier[:, :-1]).values[rows]
    known = ~np.isnan(past).any(axis=1)
    past = np.c_[np.ones(len(rows)), past][known]
    pair = np.c_[shock, state.values[rows]][known]
    left = pair - past @ np.linalg.lstsq(past, pair)[0]
    scores = left.prod(axis=1) * known[known]
    totals = np.bincount(series.panel.periods[rows][known], scores)
    varies = left[:, 1].std() > 1e-8
    if varies and abs(totals.sum()) > _CLEARLY * np.linalg.norm(totals - totals.mean()):
        yield (
            f"The state {state.names[0]!r} moves with {name!r} in the same period. If the shock "
            "moves it, the responses are biased: use the state of the period before."
        )
