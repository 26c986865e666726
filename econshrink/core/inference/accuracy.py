"""Whether one forecast is more accurate than another."""

import numpy as np

from econshrink.arrays import Floats

from .freedom import pvalues


def diebold_mariano(gaps: Floats, horizon: int) -> tuple[float, float]:
    """Test that some differences in loss, in time order, have mean zero.

    Return the statistic of Diebold and Mariano (1995), corrected as by Harvey, Leybourne and
    Newbold (1997), and its two-sided p-value. Forecasts `horizon` periods ahead overlap, so the
    autocovariances before that count: in full or, if the sum is negative, by Bartlett's weights.
    """
    n, centred = len(gaps), gaps - gaps.mean()
    if n <= horizon or not centred.any():
        return np.nan, np.nan
    lags = np.arange(horizon)
    terms = np.array([centred[lag:] @ centred[: n - lag] for lag in lags]) * np.where(lags, 2, 1)
    variance = (terms.sum() if terms.sum() > 0 else terms @ (1 - lags / horizon)) / n**2
    correction = (n + 1 - 2 * horizon + horizon * (horizon - 1) / n) / n
    statistic = gaps.mean() * np.sqrt(correction / variance)
    return float(statistic), float(pvalues(statistic, n - 1))
