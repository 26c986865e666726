"""Panels: a large fit against demeaning alone, and cluster draws against fresh baseline fits.

Run `python -m benchmarks.panel`. Demeaning uses every core, on both sides.
"""

import numpy as np
import pandas as pd
import within
from causaldata import castle
from scipy.stats import norm
from sklearn.linear_model import lasso_path
from threadpoolctl import threadpool_limits

import econshrink as es

from . import designs
from .baseline import _residuals
from .timing import header, ms, race, row, times


def demean(columns, unit, year, weights=None):
    codes = np.asfortranarray(np.c_[unit, year].astype(np.uint32))
    return within.solve_batch(codes, columns, weights).demeaned


def cluster_select(X, gram, y, starts):
    """The baseline's steps, with scores summed by cluster."""
    n, p = X.shape
    level = 1.1 * norm.ppf(1 - 0.1 / np.log(len(starts)) / (2 * p)) / np.sqrt(n)
    xy, beta = X.T @ y, np.zeros(p)
    support = np.argsort(-np.abs(xy))[:5]
    for step in range(15):
        sums = np.add.reduceat(X * _residuals(X[:, support], y)[:, None], starts)
        f = np.sqrt(np.einsum("ij,ij->j", sums, sums) / n)
        options = {"precompute": gram / np.outer(f, f), "Xy": xy / f, "coef_init": beta * f}
        alphas = [level / 2 if step == 0 else level]
        path = lasso_path(
            X, y, alphas=alphas, tol=1e-8, max_iter=10_000, check_input=False, **options
        )
        beta = path[1][:, 0] / f
        previous, support = support, np.flatnonzero(beta)
        if support.size == 0 or (step > 0 and np.array_equal(previous, support)):
            break
    return support


def fresh_fit(columns, unit, year, weights):
    """Double selection on rows sorted by unit. The columns are y, d and then the controls."""
    weights = None if weights is None else weights / weights.mean()
    net = demean(np.asfortranarray(columns), unit, year, weights)
    if weights is not None:
        net *= np.sqrt(weights)[:, None]
    y, d, X = net[:, 0], net[:, 1], net[:, 2:]
    X /= np.sqrt(np.einsum("ij,ij->j", X, X) / len(y))
    starts, gram = np.flatnonzero(np.diff(unit, prepend=-1)), X.T @ X
    union = np.union1d(cluster_select(X, gram, y, starts), cluster_select(X, gram, d, starts))
    v = _residuals(X[:, union], d)
    return v @ y / (v @ v)


def simulated(units, periods, p):
    data = designs.panel(np.random.default_rng(1), units, periods, p)
    columns = np.asfortranarray(np.c_[data["y"], data["d"], data["X"]])
    return columns, data["unit"], np.tile(np.arange(periods), units), None


def castle_doctrine():
    data = castle.load_pandas().data.sort_values(["sid", "year"])
    base = data.filter(regex="^(l_(inc|pol|pris|lagp|exp)|blackm|whitem|unemp|poverty)")
    X = es.expand(
        base.join(data[["sid", "year"]]),
        degree=3,
        unit="sid",
        time="year",
        initial=True,
        means=True,
        trends=3,
    )
    columns = np.c_[data.l_homicide, data.post, X.filter(regex="^(?!.*_(initial|mean)$)")]
    return (
        columns,
        pd.factorize(data.sid)[0],
        pd.factorize(data.year)[0],
        data.popwt.to_numpy(float),
    )


def model(columns, unit, year, weights):
    y, d, X = columns[:, 0], columns[:, 1], columns[:, 2:]
    return es.DoubleSelection(y, d, X, absorb=[unit, year], cluster=unit, weights=weights)


def large():
    data = simulated(100_000, 10, 100)
    # Not in turn: whichever followed the other would pay to get back the memory that it freed.
    calls = (
        lambda: demean(*data),
        lambda: model(*data).fit(guard=False).params,
        lambda: model(*data).fit(guard=False).bse,
    )
    alone, fit, errors = (race(call)[0] for call in calls)
    header("1,000,000 x 100", "ms", "Over demeaning")
    for label, seconds in ("Demeaning alone", alone), ("Fit", fit), ("With the jackknife", errors):
        row(label, ms(seconds), f"{seconds / alone:.2f}x")


def draws(label, columns, unit, year, weights):
    result = model(columns, unit, year, weights).fit(guard=False)
    boot = result.bootstrap(5)
    picked = [(boot.indices(k), boot.clusters(k)) for k in range(5)]

    def peer():
        return [
            fresh_fit(columns[i], g, year[i], None if weights is None else weights[i])
            for i, g in picked
        ]

    label += " {:,} x {:,}".format(*columns[:, 2:].shape)
    label += "" if np.allclose(peer(), boot.draws.iloc[:, 0], rtol=1e-5) else " (estimates differ)"
    theirs, ours = race(peer, lambda: result.bootstrap(100, n_jobs=1), least=3)
    row(label, ms(ours / 100), times(theirs / 5 / (ours / 100)))


if __name__ == "__main__":
    large()
    header("Cluster bootstrap", "Draw, ms", "Draw")
    with threadpool_limits(1):
        draws("castle", *castle_doctrine())
        for shape in (50, 10, 100), (50, 30, 200), (500, 10, 200), (5000, 4, 50), (100, 100, 300):
            draws(f"{shape[0]:,} units,", *simulated(*shape))
