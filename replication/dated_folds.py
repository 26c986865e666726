"""Forecast loss under each way to validate a penalty on dated data.

Run `python -m replication.dated_folds [samples]`. A cell is the mean squared error of forecasts,
over that of the training mean, averaged over the lasso, the elastic net and ridge.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.signal import lfilter

import econshrink as es
from benchmarks.timing import header, row

MODELS = es.Lasso, es.ElasticNet, es.Ridge
RULES = {
    "Shuffled": lambda n, h: es.CV(np.random.default_rng(0).permutation(n) % 10),
    "Stretches": lambda n, h: es.CV(),
    "Stretches, 1 s.e. (default)": lambda n, h: "cv",
    "Rolling": lambda n, h: es.Rolling(),
    "Rolling, at the horizon": lambda n, h: es.Rolling(horizon=h),
}
# The predictors' persistence, how many of the 100 matter, the R-squared, and the horizon.
DESIGNS = {
    "noise, 4 ahead": (0.95, 0, 0.0, 4),
    "noise, 12 ahead": (0.95, 0, 0.0, 12),
    "3 matter, 1 ahead": (0.5, 3, 0.4, 1),
    "3 matter, persistent, 4 ahead": (0.95, 3, 0.4, 4),
    "30 matter, 4 ahead": (0.8, 30, 0.6, 4),
}


def simulated(rng, persistence, count, r2, horizon, n=200, tested=24):
    """Errors overlap, as those of growth over `horizon` periods do."""
    total = n + horizon + tested
    shocks = rng.standard_normal((total + 100, 100)) * (1 - persistence**2) ** 0.5
    X = lfilter([1], [1, -persistence], shocks, axis=0)[100:]
    noise = np.convolve(rng.standard_normal(total + horizon - 1), np.ones(horizon), "valid")
    y = X[:, :count].sum(axis=1) * (r2 / max(count, 1)) ** 0.5 + noise * ((1 - r2) / horizon) ** 0.5
    dates = pd.period_range("1960Q1", periods=total, freq="Q")
    X, y = pd.DataFrame(X, dates).add_prefix("x"), pd.Series(y, dates)
    return y[:n], X[:n], y[-tested:], X[-tested:], horizon


def united_states(horizon):
    """Yield expanding windows for four series' mean change, from four lags of twelve series."""
    data = sm.datasets.macrodata.load_pandas().data.drop(columns=["year", "quarter"])
    data.index = pd.period_range("1959Q1", periods=len(data), freq="Q")
    rates = ["tbilrate", "unemp", "infl", "realint"]
    X = 100 * np.log(data.drop(columns=rates)).diff()
    X = es.expand(X.join(data[rates]), degree=1, interactions=1, lags=3)
    for y in X.realgdp, X.realinv, X.infl, X.unemp.diff():
        y = y.rolling(horizon).mean().shift(-horizon).rename("ahead")
        known = X.notna().all(axis=1) & y.notna()
        past, future = X[known], y[known]
        yield [
            (future[:n], past[:n], *(v[n + horizon :][:8] for v in (future, past)), horizon)
            for n in range(80, len(past) - horizon - 1, 8)
        ]


def losses(cases):
    """Each rule's loss over the mean's."""
    total, mean = np.zeros(len(RULES)), 0.0
    for y, X, later, new, horizon in cases:
        mean += ((later - y.mean()) ** 2).sum()
        for model in MODELS:
            fits = (model(y, X).fit(lam=rule(len(y), horizon)) for rule in RULES.values())
            total += [((later - fit.predict(new)) ** 2).sum() for fit in fits]
    return total / len(MODELS) / mean


def main(samples=200):
    header("Design", *RULES)
    for name, design in DESIGNS.items():
        cases = (simulated(np.random.default_rng(k), *design) for k in range(int(samples)))
        row(name, *(f"{loss:.2f}" for loss in losses(cases)))
    for horizon in 1, 4:
        each = np.mean([losses(cases) for cases in united_states(horizon)], axis=0)
        row(f"US series, {horizon} ahead", *(f"{loss:.2f}" for loss in each))


if __name__ == "__main__":
    warnings.simplefilter("ignore", es.EconshrinkWarning)
    main(*sys.argv[1:])
