"""Double selection as a careful user would build it on scikit-learn: the speed baseline.

It follows the same steps as econshrink's default (plug-in penalty, iterated robust
loadings, union of both selections, OLS), so the two must agree as well as race.
"""

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import norm
from sklearn.linear_model import lasso_path


def _residuals(X, y):
    return y - X @ np.linalg.lstsq(X.T @ X, X.T @ y, rcond=None)[0]


def _select(X, squares, gram, y):
    n, p = X.shape
    level = 1.1 * norm.ppf(1 - 0.1 / np.log(n) / (2 * p)) / np.sqrt(n)
    xy = X.T @ y
    support = np.argsort(-np.abs(xy))[:5]
    beta = np.zeros(p)
    for step in range(15):
        loadings = np.sqrt(_residuals(X[:, support], y) ** 2 @ squares / n)
        if gram is None:
            design, cached = np.asfortranarray(X / loadings), {"precompute": False}
        else:  # with a Gram matrix, scikit-learn reads only the design's shape
            design = X
            cached = {"precompute": gram / np.outer(loadings, loadings), "Xy": xy / loadings}
        path = lasso_path(
            design,
            y,
            alphas=[level / 2 if step == 0 else level],
            coef_init=beta * loadings,
            tol=1e-8,
            max_iter=10_000,
            check_input=False,
            **cached,
        )
        beta = path[1][:, 0] / loadings
        previous, support = support, np.flatnonzero(beta)
        if support.size == 0 or (step > 0 and np.array_equal(previous, support)):
            break
    return support


def selector(X):
    """Return the varying columns, standardized; their indices; and their plug-in selection."""
    X = X - X.mean(axis=0)
    scale = np.sqrt(np.einsum("ij,ij->j", X, X))
    varying = np.flatnonzero(scale > 1e-10)
    if varying.size < X.shape[1]:
        X, scale = X[:, varying], scale[varying]
    X *= np.sqrt(len(X)) / scale
    squares = X * X
    gram = X.T @ X if X.shape[0] > X.shape[1] else None
    return X, varying, lambda y: _select(X, squares, gram, y - y.mean())


def double_selection(y, d, X):
    """Return the effect of d on y and the indices of the selected controls."""
    (X, varying, select), y, d = selector(X), y - y.mean(), d - d.mean()
    union = np.union1d(select(y), select(d))
    v = _residuals(X[:, union], d)
    return v @ y / (v @ v), varying[union]


def bootstrap(y, d, X, reps, seed=0, n_jobs=1):
    """Return the effect in each of `reps` resamples of the rows."""

    def draw(stream):
        rows = np.random.default_rng(stream).integers(len(y), size=len(y))
        return double_selection(y[rows], d[rows], X[rows])[0]

    streams = np.random.SeedSequence(seed).spawn(reps)
    return np.array(Parallel(n_jobs)(delayed(draw)(stream) for stream in streams))
