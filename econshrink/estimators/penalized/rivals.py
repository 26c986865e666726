"""The forecasts that a penalized model has to beat, each direct and fitted in its own window."""

import numpy as np

from econshrink.arrays import TINY, Floats, Ints, record
from econshrink.core.design.dependence import group_sums
from econshrink.core.design.rank import NEGLIGIBLE, orthonormal

NAMES = "Autoregression", "Factor model", "Mean"
_MOST_FACTORS = 4
_ROWS_PER_COLUMN = 4  # at least, or BIC would prefer a perfect fit


@record
class Window:
    """The rows that train a forecast, and then those that it is for."""

    rows: Ints
    count: int  # of the first kind
    weights: Floats  # of those
    groups: Ints  # each has its own intercept

    def means(self, values: Floats) -> Floats:
        """For all rows, their group's mean in training. Values have a row for each variable."""
        own, size = self.groups[: self.count], self.groups.max() + 1
        sums = np.zeros((len(values), size))
        if size == 1:
            sums[:, 0] = values[:, : self.count] @ self.weights
        else:
            sums[:, : own.max() + 1] = group_sums(values[:, : self.count] * self.weights, own)
        return np.asarray(sums / np.bincount(own, self.weights, size).clip(TINY))[:, self.groups]


def forecasts(window: Window, y: Floats, lags: Floats, series: Floats) -> Floats:
    """A row for each of NAMES, given the training outcomes, and own lags and series on all rows.

    BIC chooses the autoregression's order, and then how many principal components of the series
    join it (Stock and Watson, 2002). A row without any lag has the mean's.
    """
    mean, root = window.means(y[None])[0], np.sqrt(window.weights)
    y, lags = (y - mean[: window.count]) * root, lags[:, window.rows]
    lags = np.where(np.isnan(lags), mean, lags)
    lags -= window.means(lags)
    own, order = _best(y, lags, root, 1)
    columns = np.vstack([lags[:order], _factors(window, series[:, window.rows], root)])
    with_factors = _best(y, columns, root, order + 1)[0]
    return np.asarray(mean[window.count :] + np.array([own, with_factors, 0 * own]))


def _factors(window: Window, series: Floats, root: Floats) -> Floats:
    from scipy.linalg import eigh

    size = np.square(series[:, : window.count] * root).sum(axis=1)
    series = series - window.means(series)
    spread = np.square(series[:, : window.count] * root).sum(axis=1)
    varies = spread > NEGLIGIBLE * size
    series = series[varies] / np.sqrt(spread[varies])[:, None]
    train = series[:, : window.count] * root
    if not (side := min(train.shape)):
        return np.asarray(series)
    wide, largest = len(train) > side, [max(side - _MOST_FACTORS, 0), side - 1]
    vectors = eigh(train.T @ train if wide else train @ train.T, subset_by_index=largest)[1]
    return np.asarray((train @ vectors if wide else vectors).T[::-1] @ series)


def _best(y: Floats, columns: Floats, root: Floats, least: int) -> tuple[Floats, int]:
    """Forecast from as many of the first columns as BIC prefers, and say how many."""
    n = len(y)
    columns = columns[: max(n // _ROWS_PER_COLUMN, 1)]
    basis, kept = orthonormal(columns[:, :n] * root)
    if not len(kept):
        return np.zeros(columns.shape[1] - n), 0
    left = np.maximum(y @ y - np.cumsum((basis @ y) ** 2), TINY)
    scores = n * np.log(left) + np.log(n) * np.arange(len(kept))
    first = min(int(np.searchsorted(kept, least - 1)), len(kept) - 1)
    count = first + int(scores[first:].argmin()) + 1
    basis, used = basis[:count], columns[kept[:count]]
    coef = np.linalg.solve(basis @ (used[:, :n] * root).T, basis @ y)
    return coef @ used[:, n:], int(kept[count - 1]) + 1
