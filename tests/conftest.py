import os

import matplotlib
import matplotlib.pyplot as plt
import pytest

from econshrink.engine.jit import compile_from_now

matplotlib.use("agg")
compile_from_now()  # so that no comparison of last digits straddles the change


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """PYTEST_NO_SKIPS makes a skip a failure, where all the reference material should be."""
    report = yield
    if report.skipped and os.environ.get("PYTEST_NO_SKIPS"):
        report.outcome = "failed"
    return report
