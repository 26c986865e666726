"""Work that cannot fit is refused at once."""

import subprocess
import sys

import numpy as np
import pytest

import econshrink as es
from econshrink import limits
from tests.support import confounded

CAPPED = """
import resource, numpy as np, econshrink as es
rows = {f"x{j}": np.arange(30_000.0) ** (j / 99) for j in range(150)}
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
try:
    es.expand(rows)
except es.DataError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_the_process_limit_is_honoured():
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True
    )
    assert "GB of memory that this process may use" in done.stdout


@pytest.mark.parametrize(
    "files",
    [
        {"": "0::/a/b", "a/b/memory.max": "max", "a/memory.max": "5000\n"},
        {"": "0::/", "memory.max": "5000\n"},
        {"": "3:cpu:/x\n2:memory:/docker/abc", "memory/memory.limit_in_bytes": "5000\n"},
    ],
)
def test_a_containers_limit_is_read(tmp_path, files):
    for name, text in files.items():
        path = tmp_path / (f"sys/fs/cgroup/{name}" if name else "proc/self/cgroup")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert limits._container_limits(tmp_path) == [5000]


def test_an_array_is_refused_if_its_working_copy_cannot_fit(monkeypatch):
    monkeypatch.setattr(limits, "_container_limits", lambda: [2 * 10**7])
    X = np.random.default_rng(0).standard_normal((20_000, 100))
    with pytest.raises(es.DataError, match="too large"):
        es.Lasso(X[:, 0], X[:, 1:])


def test_an_absurd_number_of_draws_is_refused():
    y, d, X = confounded()
    result, many = es.DebiasedLasso(y, X[:, :3]).fit(), 10**9
    for call in (
        lambda: result.bootstrap(many),
        lambda: result.conf_int(simultaneous=True, reps=many),
        lambda: result.adjusted_pvalues(reps=many),
        lambda: es.Lasso(y, X).sup_score_test(reps=many),
        lambda: es.bootstrap(lambda f: f.y.mean(), {"y": y}, reps=many),
        lambda: es.CrossFit(y, d, X).fit(splits=many),
        lambda: es.SampleSplit(y, d, X).fit(splits=many),
        lambda: es.PlugIn(level="simulated", simulations=many),
        lambda: es.SpikeSlab(y, X).fit(sweeps=many),
        lambda: es.BayesianVAR(X[:, :2], 1).fit(draws=many),
    ):
        with pytest.raises(ValueError, match="1,000,000,000 is too many"):
            call()
