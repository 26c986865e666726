"""Time and memory as the data grow. Run `python -m benchmarks.scale`, on Linux.

Each row is a process of its own. Memory is the rise in its peak resident size during the job.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import econshrink as es

from .timing import header, ms, row, times

JOBS = {
    "fit": lambda y, d, X: es.DoubleSelection(y, d, X).fit().bse,
    "published": lambda y, d, X: es.DoubleSelection(y, d, X).fit(guard=False).bse,
    "lasso": lambda y, d, X: es.Lasso(y, X).fit().params,
    "summary": lambda y, d, X: es.DoubleSelection(y, d, X).fit().summary(),
    "path": lambda y, d, X: es.Lasso(y, X).path().params,
    "20 draws": lambda y, d, X: es.DoubleSelection(y, d, X).fit().bootstrap(20).bse,
    "100 draws": lambda y, d, X: es.DoubleSelection(y, d, X).fit().bootstrap(100).bse,
}
ROWS = [(job, n, 100, 1) for job in ("fit", "published") for n in (50_000, 500_000, 5_000_000)]
ROWS += [("fit", 1000, p, 1) for p in (1000, 10_000, 100_000)]
ROWS += [(job, 100_000, 200, 1) for job in ("summary", "20 draws", "100 draws")]
ROWS += [(job, 100_000, 8000, 0.002) for job in ("lasso", "fit", "summary", "path", "20 draws")]


def sample(n, p, density):
    """Ten columns matter, at any size."""
    rng = np.random.default_rng(0)
    if density == 1:
        X = rng.standard_normal((n, p))
    else:
        X = sparse.random_array((n, p), density=density, random_state=rng, format="csr")
    signal = X[:, :10] @ np.linspace(1, 0.5, 10) * (1 if density == 1 else 3)
    d = signal + rng.standard_normal(n)
    return d / 2 + signal + rng.standard_normal(n), d, X


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(job, n, p, density):
    JOBS[job](*sample(2000, 1600, min(1, 10 * density)))  # load the compiled code
    data, seconds = sample(n, p, density), {1: [], 2: []}
    Path("/proc/self/clear_refs").write_text("5")  # this resets the peak
    before, extra = resident("VmRSS"), None
    for threads in (2, 1) * (1 if "draws" in job else 3):
        with threadpool_limits(threads):
            start = time.perf_counter()
            JOBS[job](*data)
            seconds[threads].append(time.perf_counter() - start)
        extra = extra or resident("VmHWM") - before
    return np.median(seconds[2]), np.median(seconds[1]), extra


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(*json.loads(sys.argv[1]))))
        sys.exit()
    header("Job", "Rows x columns", "ms", "Over one thread", "Extra MB", "Over X")
    for job, n, p, density in ROWS:
        command = [sys.executable, "-m", __spec__.name, json.dumps([job, n, p, density])]
        two, one, extra = json.loads(subprocess.check_output(command))
        shape = f"{n:,} x {p:,}" + f", {density:.1%} dense" * (density < 1)
        share = f"{extra / (8 * n * p):.2f}x" if density == 1 else ""
        row(
            job,
            shape,
            ms(two),
            times(one / two) * (job in ("fit", "published")),
            f"{extra / 1e6:,.0f}",
            share,
        )
