"""Runs one Python peer on one job, in a process of its own: adelie needs another numpy.

Usage: peer.py FOLDER PEER JOB TOLERANCE. Standardization is timed, as it is for econshrink.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np


def adelie(Z, y, lams, folds, job, tolerance):
    import adelie as ad

    glm = ad.glm.binomial(y) if job == "logit" else ad.glm.gaussian(y)
    options = {"tol": tolerance, "progress_bar": False, "early_exit": False, "n_threads": 1}
    if job == "cv":
        return ad.cv_grpnet(Z, glm, n_folds=10, min_ratio=lams[-1] / lams[0], seed=0, **options)
    if job == "group":
        options["groups"] = np.arange(0, Z.shape[1], 5)
    if job == "logit":
        options["irls_tol"] = tolerance
    state = ad.grpnet(Z, glm, lmda_path=lams, **options)
    return np.c_[state.intercepts, state.betas.toarray()]


def sklearn(Z, y, lams, folds, job, tolerance):
    from sklearn.linear_model import LassoCV, lasso_path
    from sklearn.model_selection import PredefinedSplit

    options = {"alphas": lams, "tol": tolerance, "max_iter": 100_000}
    if job == "cv":
        return LassoCV(cv=PredefinedSplit(folds), **options).fit(Z, y)
    return np.c_[np.full(len(lams), y.mean()), lasso_path(Z, y - y.mean(), **options)[1].T]


def celer(Z, y, lams, folds, job, tolerance):
    from celer import LassoCV, celer_path
    from sklearn.model_selection import PredefinedSplit

    if job == "cv":
        return LassoCV(alphas=lams, cv=PredefinedSplit(folds), tol=tolerance).fit(Z, y)
    path = celer_path(Z, y - y.mean(), "lasso", alphas=lams, tol=tolerance, prune=True)
    return np.c_[np.full(len(lams), y.mean()), path[1].T]


def skglm(Z, y, lams, folds, job, tolerance):
    from skglm.experimental import SqrtLasso

    fit = SqrtLasso(alpha=lams[0] * len(y) ** 0.5, tol=tolerance, fit_intercept=False)
    return np.r_[y.mean(), np.ravel(fit.fit(Z, y - y.mean()).coef_)][None]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, peer, job, tolerance = Path(sys.argv[1]), globals()[sys.argv[2]], *sys.argv[3:]
    y, lams, folds = (np.fromfile(folder / name) for name in ("y", "lams", "folds"))
    X = np.fromfile(folder / "X").reshape(-1, len(y)).T

    def run(X, y, folds):
        start, Z = time.perf_counter(), X - X.mean(axis=0)
        Z /= np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(y))
        return peer(Z, y, lams, folds, job, float(tolerance)), time.perf_counter() - start

    answer, seconds = run(X, y, folds)
    if seconds < 3 or peer is skglm:  # the first call imports, and may compile
        runs = [run(X, y, folds)[1]]
        while sum(runs) < 0.3:
            runs.append(run(X, y, folds)[1])
        seconds = np.median(runs)
    np.r_[seconds, [] if job == "cv" else answer.ravel()].tofile(folder / "answer")
