"""Kernels run as plain Python until compiling pays, and give the compiled numbers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import econshrink as es
from econshrink.arrays import aligned
from econshrink.engine import jit, lassos, path
from econshrink.engine.lassos import find_twins
from econshrink.engine.workspace import Data

N, P = 48, 8
rng = np.random.default_rng(0)
X = rng.standard_normal((N, P))
d = 2 * X[:, 0] + rng.standard_normal(N)
y = d + 3 * X[:, 1] - 2 * X[:, 2] + rng.standard_normal(N)
counts = rng.poisson(np.exp(X[:, 0] / 2))
unit, year = np.divmod(np.arange(N), 4)
MESSY = np.c_[X, -2 * X[:, 1], np.ones(N), np.arange(N) == 0]  # a copy, a constant, a rare dummy
NEAR_COPY = np.c_[X, X[:, 3] + 1e-4 * np.sin(np.arange(N))]
SPARSE = sparse.csc_array(X * (np.abs(X) > 0.7))
WIDE = np.c_[X, rng.standard_normal((N, 600))][:12]  # too many columns for a Gram matrix
WIDE_SPARSE = sparse.hstack(
    [SPARSE, sparse.random_array((N, 1500), density=0.02, random_state=rng)]
)
TALL = np.arange(300)
GROUPS = np.arange(WIDE.shape[1]) // 20
LAMS = [1.0, 0.6, 0.3, 0.1]


def effect(controls, reps=0, **roles):
    result = es.DoubleSelection(y, d, controls, **roles).fit()
    return [result.params, result.bse, result.bootstrap(reps, n_jobs=2).draws if reps else 0]


def tall(**roles):
    values = np.random.default_rng(1).standard_normal((len(TALL), 6))
    return es.DoubleSelection(values[:, 0], values[:, 1:3].sum(1), values[:, 2:], **roles).fit()


def spike_slab(**options):
    result = es.SpikeSlab(y, X[:, :5]).fit(**options)
    return [result.inclusion, result.params, result.bse]


def coefficient_draws():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("econshrink.estimators.spike_slab.method.DRAWS", 50)
        return [es.SpikeSlab(y, X[:, :4]).fit().draws]


def twins():
    columns, m = aligned(MESSY.shape[1], N), MESSY.shape[1]
    columns[:] = MESSY.T
    data = Data(
        columns=columns,
        float32_columns=columns.astype(np.float32)[:0],
        starts=np.empty(0, np.int64),
        indices=np.empty(0, np.uint32),
        entries=np.empty(0),
        basis=np.ones((1, N)),
        weights=np.ones(N),
        fourth=np.ones(m),
        groups=np.empty((0, N), np.int64),
        periods=np.empty(0, np.int64),
        lags=0,
    )
    scale, twin = find_twins(data, np.ones(m), np.ones(N))
    assert twin[P] == twin[1] and len(set(twin)) == m - 1 and scale[P + 1] == 0
    return [scale, twin == twin[:, None]]


CASES = {
    "lasso": lambda: [es.Lasso(y, X).fit(lam=0.2).params],
    "square root": lambda: [es.SqrtLasso(y, X).fit().params],
    "more columns than rows": lambda: [es.Lasso(y[:12], WIDE[:, :40]).fit(lam=0.01).params],
    "plug-in": lambda: effect(MESSY),
    "the guard's walk": lambda: effect(np.c_[MESSY, WIDE.T[:N].T.ravel().reshape(N, -1)]),
    "all controls": lambda: [tall().bootstrap(4).draws, tall(cluster=TALL // 3).bootstrap(4).draws],
    "Driscoll-Kraay": lambda: effect(X, hac=1, unit=unit, time=year),
    "kept columns": lambda: [es.DoubleSelection(y, d, NEAR_COPY).fit(keep=["x4", "x9"]).params],
    "centred scores": lambda: [es.Lasso(y, X).fit(lam=es.PlugIn(center=True)).params],
    "two-way clusters": lambda: effect(X, cluster=np.c_[unit, year]),
    "Newey-West": lambda: effect(X, hac=2),
    "bootstrap": lambda: effect(MESSY, reps=6),
    "cluster bootstrap": lambda: effect(X, reps=4, cluster=unit),
    "sparse": lambda: effect(SPARSE, reps=4),
    "sparse clusters": lambda: effect(SPARSE, cluster=unit),
    "sparse path": lambda: [es.Lasso(y, WIDE_SPARSE).path(LAMS[:2]).params],
    "wide path": lambda: [es.Lasso(y[:12], WIDE).path([2.0, 1.5]).params],
    "path": lambda: [es.ElasticNet(y, X).path(LAMS).params],
    "square-root path": lambda: [es.SqrtLasso(y, X).path([0.5, 0.2]).params],
    "groups": lambda: [es.GroupLasso(y, X, groups=np.arange(P) // 2).path(LAMS).params],
    "wide groups": lambda: [es.GroupLasso(y[:12], WIDE, groups=GROUPS).fit(lam=1.0).params],
    "fused": lambda: [es.FusedLasso(y, X).fit(lam=0.1, lam_fused=0.2).params],
    "logit": lambda: [es.Lasso(y > 0, X, family="binomial").fit(lam=0.05).params],
    "Poisson": lambda: [es.Lasso(counts, X, family="poisson").fit(lam=0.1).params],
    "enumeration": spike_slab,
    "Gibbs": lambda: spike_slab(method="gibbs", chains=2, sweeps=160),
    "posterior draws": coefficient_draws,
    "twins": twins,
}


def numbers(name):
    return np.concatenate([np.ravel(part) for part in CASES[name]()], dtype=float)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    file = tmp_path_factory.mktemp("plain") / "numbers.npz"
    run = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", __file__, file],
        env=os.environ
        | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(es.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    with np.load(file) as saved:
        return dict(saved)


@pytest.mark.parametrize("name", CASES)
def test_plain_python_gives_the_compiled_numbers(plain, name):
    np.testing.assert_allclose(plain[name], numbers(name), rtol=1e-9, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("checks", [1, 4, 9])
@pytest.mark.parametrize("name", ["plug-in", "square-root path", "groups", "wide groups", "logit"])
def test_a_run_that_python_gives_up_starts_afresh(monkeypatch, name, checks):
    class Deadline:
        """It passes after so many looks at it."""

        set, looks = jit._DEADLINE.set, 0

        def get(self):
            self.looks += 1
            return -np.inf if self.looks == checks else np.inf

    expected = numbers(name)
    for run in lassos._fit, path._trace:
        cells = dict(zip(run.__code__.co_freevars, run.__closure__, strict=True))
        monkeypatch.setattr(cells["spent"], "cell_contents", 1e-9)  # so the cache is not consulted
    monkeypatch.setattr(jit._Patience, "left", True)
    monkeypatch.setattr(jit, "_DEADLINE", deadline := Deadline())
    np.testing.assert_allclose(numbers(name), expected, rtol=1e-10, atol=1e-10)
    assert deadline.looks >= checks


FIRST_RUN = """
import numpy as np, econshrink as es
X = np.random.default_rng(0).standard_normal((2000, 30))
y, d, unit = X[:, :3].sum(1), X[:, 2:4].sum(1), np.arange(2000) // 5
es.DoubleSelection(y, d, X[:, 3:], absorb=unit, cluster=unit).fit().summary()
es.Lasso(y, X[:, 1:12]).fit(lam="cv").summary()
print("done")
"""


def test_a_first_run_compiles_nothing(tmp_path):
    paths = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(es.__file__).parents[1])}
    run = subprocess.run(
        [sys.executable, "-c", FIRST_RUN], env=os.environ | paths, capture_output=True, text=True
    )
    assert run.stdout == "done\n", run.stderr
    assert "compiling" not in run.stderr
    assert not list(tmp_path.rglob("*.nbi"))


if __name__ == "__main__":
    assert jit.numba.config.DISABLE_JIT
    np.savez(sys.argv[1], **{name: numbers(name) for name in CASES})
