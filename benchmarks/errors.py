"""The wild bootstrap against wildboottest, and the default error against the fit, on one thread.

Run `python -m benchmarks.errors`.
"""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from threadpoolctl import threadpool_limits
from wildboottest.wildboottest import wildboottest

import econshrink as es

from .timing import header, ms, race, row, times


def wild(n, clusters, rng):
    """Both sides start from the data, and test one of eleven regressors with 9,999 draws."""
    X = pd.DataFrame(rng.standard_normal((n, 11))).add_prefix("x")
    y, g = pd.Series(rng.standard_normal(n)), pd.Series(rng.integers(clusters, size=n))
    options = {"weights_type": "webb" if clusters <= 12 else "rademacher", "parallel": False}

    def theirs():
        model = sm.OLS(y, X.assign(one=1.0))
        return wildboottest(model, B=9999, cluster=g, param="x0", show=False, **options)

    def ours():
        model = es.DoubleSelection(y, X.x0, None, always=X.iloc[:, 1:], cluster=g)
        return model.fit().wild_test()

    peer, test, interval = race(theirs, lambda: ours().pvalues, lambda: ours().conf_int(), least=3)
    row(f"{n:,} rows, {clusters:,} clusters", ms(test), times(peer / test), times(peer / interval))


def default_error(n, first, second, clustered, rng):
    effects = np.c_[np.arange(n) % first, rng.integers(second, size=n)]
    X, (d, y) = rng.standard_normal((n, 20)), rng.standard_normal((2, n))
    roles = {"absorb": effects, "cluster": effects[:, 0] if clustered else None}
    fit, whole = race(
        lambda: es.DoubleSelection(y, d, X, **roles).fit().params,
        lambda: es.DoubleSelection(y, d, X, **roles).fit().pvalues,
        least=3,
    )
    label = f"{n:,} rows, {first:,} and {second:,} levels"
    row(label, "jackknife" if clustered else "HC3", ms(fit), times(whole / fit))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    generator = np.random.default_rng(0)
    with threadpool_limits(1):
        header("Design", "P-value, ms", "Against wildboottest", "With the interval too")
        for shape in (500, 10), (10_000, 50), (200_000, 50), (20_000, 500):
            wild(*shape, generator)
        header("Design", "Covariance", "Fit, ms", "With its p-value")
        for shape in (
            (1_500, 50, 30),
            (5_000, 2_500, 1_100),
            (30_000, 6_000, 900),
            (500_000, 50_000, 20),
        ):
            for clustered in False, True:
                default_error(*shape, clustered, generator)
