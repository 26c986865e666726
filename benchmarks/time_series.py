"""Local projections against a statsmodels loop, and evaluate() against a scikit-learn loop.

Run `taskset -c 0 python -m benchmarks.time_series`, which gives every side one thread. The series
are simulated from a few persistent factors. The loops are written as a careful user would.
"""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.signal import lfilter
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import econshrink as es

from .timing import header, ms, race, row, times


def series(periods, count):
    rng = np.random.default_rng(0)
    factors = lfilter([0.6], [1, -0.8], rng.standard_normal((periods, 4)), axis=0)
    noise = lfilter([1], [1, -0.3], rng.standard_normal((periods, count)), axis=0)
    values = factors @ rng.standard_normal((4, count)) / 2 + noise
    return pd.DataFrame(values, pd.period_range("1960-01", periods=periods, freq="M")).add_prefix(
        "s"
    )


def projections(rows, count, lags):
    frame = series(rows + lags, count)
    y, d, X = frame.s0, frame.s1, frame.iloc[:, 2:]
    arrays, names = [each.to_numpy() for each in (y, d, X)], list(X)

    def loop():
        """Least squares on every lag, which does no selection."""
        columns = sm.add_constant(np.c_[d, es.lags(frame, lags)][lags:])
        fits = (sm.OLS(arrays[0][lags + h :], columns[: rows - h]) for h in range(13))
        return [model.fit(cov_type="HC3").conf_int()[1] for model in fits]

    ours = race(
        lambda: es.LocalProjection(*arrays, lags=lags).fit().conf_int(),
        lambda: es.LocalProjection(y, d, X, lags=lags).fit().conf_int(),
        lambda: (
            es.LocalProjection.from_formula("s0 ~ s1", frame, controls=names, lags=lags)
            .fit()
            .conf_int()
        ),
    )
    plain = race(loop, least=3)[0] if count * lags < rows - 20 else None
    row(f"{rows:,} x {count * lags:,}", *map(ms, ours), times(plain / max(ours)) if plain else "")


def evaluation(periods, count, origins):
    frame = series(periods + 4, count)
    lags = es.lags(frame, 4)
    X, y = lags.to_numpy()[4:], frame.s0.to_numpy()[4:]

    def ours():
        errors = es.Lasso(frame.s0, lags).evaluate(initial=periods - origins, lam=es.CV())
        return errors.iloc[0, 0]

    def loop():
        errors = []
        for end in range(periods - origins, periods):
            scaler = StandardScaler().fit(X[:end])
            fit = LassoCV(eps=1e-2 if X.shape[1] > end else 1e-4, cv=KFold(10))
            fit.fit(scaler.transform(X[:end]), y[:end])
            errors.append(y[end] - fit.predict(scaler.transform(X[end : end + 1]))[0])
        return np.sqrt(np.mean(np.square(errors)))

    accuracy = ours() / loop()
    own, peer = race(ours, loop, least=1, warm=False)
    row(
        f"{periods:,} x {4 * count:,}, {origins} origins",
        ms(own),
        times(peer / own),
        f"{accuracy:.3f}",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Rows x lags", "Arrays, ms", "Frames", "Formula", "Against statsmodels")
    for size in (200, 20, 4), (582, 32, 13), (582, 115, 13), (5000, 50, 12):
        projections(*size)
    header("Periods x lags", "Ours, ms", "Against scikit-learn", "RMSE over its")
    for size in (120, 5, 40), (240, 20, 40), (240, 200, 20), (700, 100, 10):
        evaluation(*size)
