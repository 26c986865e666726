"""Paths and cross-validation against glmnet, adelie, scikit-learn, celer and skglm, on one thread.

Run `python -m benchmarks.paths [part of a design's label] [jobs]`. Set RSCRIPT to an Rscript that
has glmnet, and ADELIE_PYTHON to a Python that has adelie. A peer that is absent is passed over.

Each peer runs at the loosest of its tolerances that comes within ACCURACY of the best objective at
every level. Cross-validation reuses the path's tolerance. A peer is stopped once it is far behind.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import econshrink as es

from .problems import problems
from .timing import header, ms, race, row, times

ACCURACY = 1e-5
HERE = Path(__file__).parent
PEERS = {  # how to start each, and its tolerances from its default down
    "glmnet": (
        [os.environ.get("RSCRIPT", "Rscript"), HERE / "peer.R"],
        [1e-7, 1e-8, 1e-9, 1e-10, 1e-12],
    ),
    "adelie": (
        [os.environ.get("ADELIE_PYTHON", sys.executable), HERE / "peer.py"],
        [1e-7, 1e-8, 1e-9, 1e-10, 1e-12],
    ),
    "sklearn": ([sys.executable, HERE / "peer.py"], [1e-3, 1e-4, 1e-5, 1e-6]),
    "celer": ([sys.executable, HERE / "peer.py"], [1e-3, 1e-4, 1e-6]),
    "skglm": ([sys.executable, HERE / "peer.py"], [1e-2, 1e-4]),
}
LASSO_PEERS = ["glmnet", "adelie", "sklearn", "celer"]
JOBS = {
    "path": LASSO_PEERS,
    "cv": LASSO_PEERS,
    "group": ["adelie"],
    "sqrt": ["skglm"],
    "logit": ["glmnet"],
}


def ours(job, y, X, folds):
    """Return the call to time, and the levels that it fits."""
    if job == "sqrt":
        lam = es.SqrtLasso(y, X).fit(lam=es.PlugIn.stata()).lam / 2
        return lambda: es.SqrtLasso(y, X).fit(lam=lam).params, np.array([lam])

    def model():
        if job == "group":
            return es.GroupLasso(y, X, groups=np.arange(X.shape[1]) // 5)
        return es.Lasso(y, X, family="binomial" if job == "logit" else "gaussian")

    if job == "cv":
        return lambda: model().fit(lam=es.CV(folds, n_jobs=1)).params, model().path().lams
    return lambda: model().path().params, model().path().lams


def objective(job, y, Z, lams, coef):
    eta, t = coef[:, :1] + coef[:, 1:] @ Z.T, coef[:, 1:]
    loss = (np.logaddexp(0, eta) - y * eta if job == "logit" else (y - eta) ** 2 / 2).mean(axis=1)
    if job == "group":
        starts = np.arange(0, t.shape[1], 5)
        t = np.sqrt(np.add.reduceat(t**2, starts, axis=1) * np.diff(starts, append=t.shape[1]))
    return (np.sqrt(2 * loss) if job == "sqrt" else loss) + lams * np.abs(t).sum(axis=1)


def run_peer(folder, peer, job, tolerance, patience):
    """Return the peer's seconds and coefficients; None if it is absent, fails or takes too long."""
    command = [*PEERS[peer][0], folder, peer, job, str(tolerance)]
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    try:
        subprocess.run(
            command, check=True, capture_output=True, timeout=patience, env=os.environ | threads
        )
    except OSError, subprocess.SubprocessError:
        return None
    answer = np.fromfile(folder / "answer")
    return answer[0], answer[1:]


def measure(label, job, y, X, folder, needed):
    y, folds = 1.0 * (y > np.median(y)) if job == "logit" else y, np.arange(len(y)) % 10
    call, lams = ours(job, y, X, folds)
    for name, values in {"y": y, "X": X.T, "lams": lams, "folds": folds}.items():
        np.ascontiguousarray(values, float).tofile(folder / name)
    (seconds,), (crossing,), found = (
        race(call, seconds=0.3, least=2),
        race(lambda: X.T @ X if len(X) > X.shape[1] else 0, seconds=0.05, least=2),
        {},
    )
    if job != "cv":
        Z, b = (X - X.mean(axis=0)) / X.std(axis=0), np.atleast_2d(call())
        best = objective(
            job, y, Z, lams, np.c_[b[:, 0] + b[:, 1:] @ X.mean(axis=0), b[:, 1:] * X.std(axis=0)]
        )
    for peer in JOBS[job]:
        patience = 5 + 25 * (peer == "skglm") + 3 * min([10 * seconds + 0.5, *found.values()])
        for tolerance in needed.get(peer, []) if job == "cv" else PEERS[peer][1]:
            answer = run_peer(folder, peer, job, tolerance, patience)
            if answer is None or answer[0] > min(found.values(), default=np.inf):
                break
            if job != "cv":
                coef = answer[1].reshape(-1, X.shape[1] + 1)
                gaps = objective(job, y, Z, lams[: len(coef)], coef) / best[: len(coef)] - 1
                assert gaps.min() > -ACCURACY, f"{peer} beats our objective"
            if job == "cv" or gaps.max() < ACCURACY:
                found[peer] = answer[0]
                break
        if job == "path" and answer is not None:
            needed[peer] = [tolerance]
    peer = min(found, key=found.get, default=None)
    if peer is None:
        return row(label, job, ms(seconds), "none finished", "", "", "")
    floor = times(seconds / crossing) if crossing > found[peer] / 2 else ""
    return row(label, job, ms(seconds), peer, ms(found[peer]), times(found[peer] / seconds), floor)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    only, *jobs = sys.argv[1:] or [""]
    header("Design", "Job", "Ours, ms", "Fastest peer", "Peer, ms", "Ratio", "Ours over X'X")
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        for label, data in problems(only, count=7):
            needed = {}
            for job in jobs or JOBS:
                measure(label, job, data["y"], data["X"], Path(folder), needed)
