"""A new process that imports, fits and prints, against one that prints statsmodels' OLS.

Run `python -m benchmarks.startup`.
"""

import os
import subprocess
import sys
import tempfile

from .timing import _once, header, race, row

DATA = "import numpy as np; X = np.random.default_rng(0).normal(size=(200, 22)); "
DATA += "y = X[:, :3].sum(1) + X[:, 0]; "
OURS = "import econshrink as es; print(es.DoubleSelection(y, X[:, 1], X[:, 2:]).fit().summary())"
THEIRS = "import statsmodels.api as sm; print(sm.OLS(y, X[:, 1:]).fit().summary())"


def process(code, **environment):
    command = [sys.executable, "-c", DATA + code]
    return lambda: subprocess.run(
        command, check=True, capture_output=True, env=os.environ | environment
    )


if __name__ == "__main__":
    ours, theirs = race(process(OURS), process(THEIRS), least=7)
    with tempfile.TemporaryDirectory() as empty:
        first = _once(process(OURS, NUMBA_CACHE_DIR=empty))
    header("Process", "Seconds", "Over statsmodels")
    row("Warm cache", f"{ours:.2f}", f"{ours / theirs:.2f}x")
    row("First ever, which compiles", f"{first:.1f}", "")
