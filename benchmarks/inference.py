"""Cross-fitting against DoubleML, and many debiased targets against one, on one thread.

Run `python -m benchmarks.inference`.
"""

import warnings

from doubleml import DoubleMLData, DoubleMLPLR
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import econshrink as es

from .problems import problems
from .timing import header, ms, race, row, times


def cross_fit(label, y, d, X):
    """Five folds and one split on both sides, each with its own default cross-validation."""

    def theirs():
        learner = make_pipeline(StandardScaler(), LassoCV())
        return DoubleMLPLR(DoubleMLData.from_arrays(X, y, d), learner, learner, n_folds=5).fit()

    def ours(lam):
        return lambda: es.CrossFit(y, d, X).fit(lam=lam, folds=5, splits=1, n_jobs=1).bse

    peer, default, nested = race(theirs, ours("cv"), ours(es.CV(5)), least=2)
    row(label, ms(peer), times(peer / default), times(peer / nested))


def targets(label, y, d, X):
    names = [f"x{j + 1}" for j in range(min(100, X.shape[1]))]
    one, many = race(
        lambda: es.DebiasedLasso(y, X).fit(targets=names[:1]),
        lambda: es.DebiasedLasso(y, X).fit(targets=names),
        least=2,
    )
    row(label, ms(one), ms(many))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        header("Design", "DoubleML, ms", '`lam="cv"`', "`lam=es.CV(5)`")
        for label, data in problems(count=7):
            if data["X"].size <= 2_000_000:  # DoubleML takes minutes on the rest
                cross_fit(label, **data)
        header("Design", "One target, ms", "100 targets, ms")
        for label, data in problems(count=4):
            targets(label, **data)
