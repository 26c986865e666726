"""Coverage of 90% prediction intervals, for outcomes that the fit has not seen.

Run `python -m replication.coverage_predictions [samples]`.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter

import econshrink as es

NEW = 100  # rows that are predicted


def signal(X):
    return X[:, :10] @ (1 / np.arange(1, 11))


def cross_section(rng, n, p, noise):
    X = rng.standard_normal((n + NEW, p))
    y = signal(X) + noise(rng, X)
    return es.Lasso(y[:n], X[:n]).fit(lam="cv"), X[n:], y[n:], {}


def clusters(rng, count=25, size=12):
    """New rows come from new clusters. Half of all variance lies between clusters."""
    group = np.r_[np.repeat(np.arange(count), size), count + np.arange(NEW)]
    both = rng.standard_normal((len(group), 61)) + rng.standard_normal((count + NEW, 61))[group]
    X, n = both[:, 1:], count * size
    y = signal(X) + both[:, 0]
    return es.Lasso(y[:n], X[:n], cluster=group[:n]).fit(lam="cv"), X[n:], y[n:], {}


def effects(rng, units=100, T=4):
    """A further row of each unit."""
    unit, n = np.tile(np.arange(units), T + 1), units * T
    X = rng.standard_normal((len(unit), 60))
    y = signal(X) + 3 * rng.standard_normal(units)[unit] + rng.standard_normal(len(unit))
    return es.Lasso(y[:n], X[:n], absorb=unit[:n]).fit(), X[n:], y[n:], {"absorb": unit[n:]}


def dated_panel(rng, units=40, T=15):
    """Each unit's next period, where its errors persist."""
    time, unit = np.divmod(np.arange(units * (T + 1)), units)
    noise = lfilter([1], [1, -0.8], rng.standard_normal((T + 51, units)), axis=0)[50:].ravel()
    X, n = rng.standard_normal((len(unit), 30)), units * T
    y = signal(X) + 3 * rng.standard_normal(units)[unit] + noise
    model = es.Lasso(y[:n], X[:n], absorb=unit[:n], unit=unit[:n], time=time[:n])
    return model.fit(), X[n:], y[n:], {"absorb": unit[n:]}


def counts(rng, n=400):
    X = rng.standard_normal((n + NEW, 30))
    y = rng.poisson(np.exp(2 + signal(X) / 3) * rng.gamma(8, 1 / 8, len(X)))
    return es.Lasso(y[:n], X[:n], family="poisson").fit(), X[n:], y[n:], {}


def serial(rng, errors, columns, horizon=1, T=200):
    """The next outcome of a series whose errors and columns persist, and may overlap.

    The new rows are as many ways in which the same past could go on.
    """
    burn, step = 100, (1 - columns**2) ** 0.5 or 0.1
    shocks = np.repeat(rng.standard_normal((burn + T + horizon, 1, 101)), NEW, axis=1)
    shocks[-horizon:] = rng.standard_normal((horizon, NEW, 101))
    X = lfilter([step], [1, -columns], shocks[:, :, 1:], axis=0)[burn:]
    noise = lfilter(np.ones(horizon), [1, -errors], shocks[:, :, 0], axis=0)[burn:]
    y, dates = signal(X[:T, 0]) + noise[:T, 0], pd.period_range("1970Q1", periods=T, freq="Q")
    return es.Lasso(y, X[:T, 0], time=dates).fit(lam="cv"), X[-1], signal(X[-1]) + noise[-1], {}


def normal(rng, X):
    return rng.standard_normal(len(X))


def skewed(rng, X):
    return np.exp(X[:, 0] / 2) * rng.exponential(size=len(X))


DESIGNS = {
    "Cross-section, 200 by 100": partial(cross_section, n=200, p=100, noise=normal),
    "Cross-section, 50 by 200": partial(cross_section, n=50, p=200, noise=normal),
    "Skewed errors of unequal variance": partial(cross_section, n=200, p=100, noise=skewed),
    "25 clusters": clusters,
    "Fixed effects of 4 rows": effects,
    "A panel's next period, persistent errors": dated_panel,
    "Overdispersed counts": counts,
    "Series, persistent columns": partial(serial, errors=0.0, columns=0.9),
    "Series, persistent errors too": partial(serial, errors=0.8, columns=0.9),
    "Series, four periods ahead": partial(serial, errors=0.0, columns=0.9, horizon=4),
    "Series, random walks as columns": partial(serial, errors=0.5, columns=1.0),
}


def covered(name, k):
    warnings.simplefilter("ignore", es.EconshrinkWarning)
    result, X, y, roles = DESIGNS[name](np.random.default_rng([k, 22]))
    bounds = result.predict_interval(X, n_jobs=1, **roles)
    return np.mean((bounds.lower <= y) & (y <= bounds.upper))


def study(samples):
    for name in DESIGNS:
        found = Parallel(-1)(delayed(covered)(name, k) for k in range(samples))
        print(f"| {name} | {np.mean(found):.3f} | {np.std(found) / samples**0.5:.3f} |", flush=True)


if __name__ == "__main__":
    study(int(sys.argv[1]) if sys.argv[1:] else 100)
