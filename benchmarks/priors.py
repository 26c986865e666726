"""Spike and slab, the Bayesian VAR and penalized likelihood against their peers, on one thread.

Run `python -m benchmarks.priors`. It needs the PyPI packages bvar and statspai, and RSCRIPT set to
an Rscript that has BoomSpikeSlab. A peer that is absent is passed over.
"""

import contextlib
import io
import os
import subprocess
import tempfile
import time
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, stats
from threadpoolctl import threadpool_limits

import econshrink as es
from econshrink.estimators.spike_slab.method import diagnose

from . import designs
from .timing import header, ms, race, row, times


def effective(sizes, inclusion):
    """The median effective sample size, among the ten least certain columns."""
    return np.median(sizes[np.argsort(np.abs(inclusion - 0.5))[:10]])


def sampler(n, p, sweeps):
    """The same g-prior on both sides, and the same batch means of the raw indicators."""
    data, prior = designs.harmonic_decay(np.random.default_rng(1), n, p), min(0.5, 10 / p)
    y, X = data["d"] - data["d"].mean(), data["X"] - data["X"].mean(axis=0)
    X = X + 0.5 * X[:, ::-1]
    es.SpikeSlab(y, X).fit(sweeps=16)
    start = time.perf_counter()
    result = es.SpikeSlab(y, X).fit(inclusion_prior=prior, sweeps=sweeps // 4, n_jobs=1)
    inclusion, seconds = result.inclusion.to_numpy(), time.perf_counter() - start
    ours = effective(result.diagnostics.ess.to_numpy(), inclusion) / seconds
    with tempfile.TemporaryDirectory() as folder:
        np.c_[y, X].T.tofile(file := Path(folder) / "data")
        script = Path(__file__).with_name("boom.R")
        command = [os.environ.get("RSCRIPT", "Rscript"), script, file, n, prior, sweeps + 200]
        if subprocess.run(list(map(str, command)), capture_output=True).returncode:
            return
        answer = np.fromfile(file)
    draws = answer[1:].reshape(p, -1).T[200:].reshape(4, 16, -1, p)
    theirs = (
        effective(diagnose(*[draws.mean(axis=2)] * 2, draws.shape[2])[1], inclusion) / answer[0]
    )
    gap = np.abs(draws.mean(axis=(0, 1, 2)) - inclusion).max()
    row(f"{n:,} x {p:,}", f"{ours:,.0f}", f"{theirs:,.0f}", times(ours / theirs), f"{gap:.3f}")


def series(m):
    """Seven US series, or twenty simulated ones."""
    if m > 7:
        walks = np.random.default_rng(1).standard_normal((240, m)).cumsum(axis=0)
        frame = pd.DataFrame(walks + walks[:, :1]).add_prefix("y")
    else:
        macro = sm.datasets.macrodata.load_pandas().data
        frame = macro[["unemp", "tbilrate"]].join(
            100 * np.log(macro[["realgdp", "cpi", "realcons", "realinv", "m1"]])
        )
    return frame.iloc[:, :m].set_axis(pd.period_range("1959Q1", periods=len(frame), freq="Q"))


def var_jobs(frame, lags):
    def bands():
        prior = {"sum_of_coefficients": "auto", "single_unit_root": "auto"}
        return es.BayesianVAR(frame, lags).fit(**prior).forecast(8).conf_int()

    def bank():
        bvar = import_module("bvar")
        model = bvar.BVAR(lags, bvar.NaturalConjugate(), stationary=False, random_state=0)
        with contextlib.redirect_stdout(io.StringIO()):
            model.optimise_hyperparameters(frame)
            model.sample(frame, N_draws=2000, progressbar=False)
            return model.forecast(8, N_draws=2000)

    yield "tune, 2,000 draws, bands", "bvar", bands, bank
    yield (
        "given prior, point forecast",
        "statspai",
        lambda: es.BayesianVAR(frame, lags).fit(tightness=0.2).forecast(8).mean,
        lambda: import_module("statspai").bvar(frame, lags, 0.2).forecast(8),
    )


def likelihood_jobs(n, k):
    rng = np.random.default_rng(1)
    X = designs.correlated(rng, n, k, 0.5)
    index = X @ designs.decay(k)
    y, logit = index + rng.standard_t(5, n), sm.Logit(1.0 * (index > rng.logistic(size=n)), X)

    def student(theta):
        return stats.t.logpdf(y, 5, X @ theta[1:], theta[0])

    def scipy():
        def loss(x):
            return np.exp(2 * x[0]) + x[1:] @ x[1:] - student(np.r_[np.exp(x[0]), x[1:]]).sum()

        return optimize.minimize(loss, np.zeros(k + 1))

    model = es.PenalizedMLE(student, np.r_[1, np.zeros(k)], positive="theta1")
    yield "Student t, l2", "scipy's BFGS", lambda: model.fit(lam=1).params, scipy
    yield (
        "statsmodels logit, l1",
        "fit_regularized",
        lambda: es.PenalizedMLE(logit).fit(penalty="l1", lam=n / 100).params,
        lambda: logit.fit_regularized(alpha=n / 100, disp=0),
    )


def main():
    header("Sampler", "Effective samples a second", "BoomSpikeSlab", "Ratio", "Largest gap")
    with contextlib.suppress(OSError):
        for shape in (100, 40, 32_000), (2000, 200, 6400), (200, 1000, 1280):
            sampler(*shape)
    header("Job", "Peer", "Ours, ms", "Ratio")
    data = designs.harmonic_decay(np.random.default_rng(1), 200, 25)
    (seconds,) = race(lambda: es.SpikeSlab(data["y"], data["X"]).fit(n_jobs=1), least=1)
    row("Enumerate 2^25 models", "", ms(seconds), "")
    jobs = [
        (f"VAR({lags}) of {m}", var_jobs(series(m), lags)) for m, lags in [(3, 4), (7, 5), (20, 4)]
    ]
    jobs += [
        (f"Likelihood {n:,} x {k}", likelihood_jobs(n, k))
        for n, k in [(500, 5), (20_000, 30), (5000, 100)]
    ]
    for label, each in jobs:
        for job, peer, *rivals in each:
            (ours,) = race(rivals[0], least=2)  # so that any failure below is the peer's
            try:
                ours, theirs = race(*rivals, least=2)
            except ImportError, np.linalg.LinAlgError:
                row(f"{label}: {job}", peer, ms(ours), "no answer")
            else:
                row(f"{label}: {job}", peer, ms(ours), times(theirs / ours))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
