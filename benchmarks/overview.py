"""Common jobs on the 401(k) data, by our default call and by a peer's, on one thread.

Run `python -m benchmarks.overview`. It needs the PyPI package statspai.
"""

import warnings

import numpy as np
import statspai as sp
from doubleml import DoubleMLData, DoubleMLPLR
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits

import econshrink as es

from . import baseline
from .problems import pension
from .timing import header, ms, race, row, times


def jobs(y, d, X):
    learner, event = make_pipeline(StandardScaler(), LassoCV()), 1.0 * (y > 0)
    yield (
        "Lasso, plug-in penalty",
        "statspai",
        lambda: es.Lasso(y, X).fit().params,
        lambda: sp.rlasso(X, y),
    )
    yield (
        "Lasso, cross-validated",
        "scikit-learn",
        lambda: es.Lasso(y, X).fit(lam=es.CV(n_jobs=1)).params,
        lambda: LassoCV(cv=10, eps=1e-4).fit(scale(X), y),
    )
    yield (
        "Double selection",
        "statspai",
        lambda: es.DoubleSelection(y, d, X).fit().bse,
        lambda: sp.rlasso_effect(X, y, d, method="double selection"),
    )
    yield (
        "The same, binary outcome",
        "statspai",
        lambda: es.DoubleSelection(event, d, X, family="binomial").fit().bse,
        lambda: sp.rlassologit_effect(X, event, d),
    )
    yield (
        "Double selection and 200 bootstrap draws",
        "scikit-learn",
        lambda: es.DoubleSelection(y, d, X).fit().bootstrap(200, n_jobs=1).bse,
        lambda: baseline.bootstrap(y, d, X, 200),
    )
    yield (
        "Cross-fitting, one split in five",
        "DoubleML",
        lambda: es.CrossFit(y, d, X).fit(lam="cv", folds=5, splits=1, n_jobs=1).bse,
        lambda: DoubleMLPLR(DoubleMLData.from_arrays(X, y, d), learner, learner, n_folds=5).fit(),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Job", "Ours, ms", "Peer", "Peer's, ms", "We are faster by")
    with threadpool_limits(1):
        for job, peer, *calls in jobs(**pension(np.random.default_rng(1))):
            ours, theirs = race(*calls, least=3)
            row(job, ms(ours), peer, ms(theirs), times(theirs / ours))
