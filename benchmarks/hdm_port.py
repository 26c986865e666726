"""Against statspai, the fastest Python port of R's hdm, on one thread.

Run `python -m benchmarks.hdm_port [part of a design's label]`. It needs the PyPI package statspai.
The peer has no guard. "Gap" is between its estimate and our published one, in standard errors.
"""

import sys
import warnings

import numpy as np
import statspai as sp
from threadpoolctl import threadpool_limits

import econshrink as es

from .problems import problems
from .timing import header, ms, race, row, times

DESIGNS = "100 x 200", "simulated 1,000 x 100", "10,000 x 200", "401(k) 9", "wages", "dummies 5"


def jobs(y, d, X):
    """Yield each job's name, a function that builds our model, and the peer's call."""
    rng, groups, event = np.random.default_rng(2), np.arange(len(y)) // 4, 1.0 * (y > np.median(y))
    Z = rng.standard_normal((len(y), 20))
    moved, both = d + d.std() * Z[:, :2].sum(axis=1), {"method": "double selection"}
    yield "Lasso", lambda: es.Lasso(y, X), lambda: sp.rlasso(X, y)
    yield (
        "Logit lasso",
        lambda: es.Lasso(event, X, family="binomial"),
        lambda: sp.rlassologit(X, event),
    )
    yield (
        "Double selection",
        lambda: es.DoubleSelection(y, d, X),
        lambda: sp.rlasso_effect(X, y, d, **both),
    )
    yield (
        "In clusters",
        lambda: es.DoubleSelection(y, d, X, cluster=groups),
        lambda: sp.rlasso_effect(X, y, d, cluster=groups, **both),
    )
    yield "Partialling out", lambda: es.PartiallingOut(y, d, X), lambda: sp.rlasso_effect(X, y, d)
    yield (
        "Logit effect",
        lambda: es.DoubleSelection(event, d, X, family="binomial"),
        lambda: sp.rlassologit_effect(X, event, d),
    )
    yield "IV", lambda: es.LassoIV(y, moved, Z, X), lambda: sp.rlasso_iv(y, moved, Z, X)


def measure(label, job, model, theirs):
    if "asso" in job:
        peer, ours = race(theirs, lambda: model().fit().params, seconds=0.3, least=2)
        return row(label, job, ms(peer), times(peer / ours), "", "")
    published, found = model().fit(guard=False), theirs()
    estimate = np.ravel(found.coef if job == "IV" else found.alpha)[0]
    gap = abs(published.params.iloc[0] - estimate) / published.bse.iloc[0]
    calls = theirs, lambda: model().fit().bse, lambda: model().fit(guard=False).bse
    peer, *ours = race(*calls, seconds=0.3, least=2)
    return row(label, job, ms(peer), *(times(peer / each) for each in ours), f"{gap:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Design", "Job", "statspai, ms", "Default", "Published", "Gap")
    with threadpool_limits(1):
        for label, data in problems(*sys.argv[1:]):
            if any(each in label for each in DESIGNS):
                for job in jobs(**data):
                    measure(label, *job)
