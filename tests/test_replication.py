"""The replication runner's verdicts, and its handling of data that is absent or altered."""

import runpy

import numpy as np
import pooch
import pytest

from replication import report
from replication.__main__ import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.delenv("ECONSHRINK_DATA", raising=False)
    monkeypatch.setattr(report, "run", report.Run())

    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(pooch, "retrieve", offline)

    def run(*studies):
        status = main([*studies, "--quick", "--output", str(tmp_path)])
        return status, (tmp_path / "sheet_partial.txt").read_text("utf-8")

    return run


def test_offline_a_study_is_skipped_and_the_rest_run(run, tmp_path):
    status, sheet = run("growth", "customers", "castle", "pension", "forecasts")
    assert status == 0
    assert "skipped: GrowthData.rda could not be downloaded" in sheet
    assert sheet.count(" match") == 5
    assert "\\toprule" in (tmp_path / "castle.tex").read_text("utf-8")
    assert (tmp_path / "forecasts.pdf").exists()


def test_with_a_data_folder_an_absent_or_altered_file_is_a_failure(run, tmp_path, monkeypatch):
    monkeypatch.setenv("ECONSHRINK_DATA", str(tmp_path))
    (tmp_path / "AJR.rda").write_text("altered")
    status, sheet = run("growth", "institutions")
    assert status == 1
    assert sheet.count("FAILED") == 2


def test_a_mismatch_fails(run, monkeypatch):
    compare = report.compare
    monkeypatch.setattr(
        report, "compare", lambda name, ours, *rest: compare(name, ours + 0.002, *rest)
    )
    status, sheet = run("customers")
    assert status == 1
    assert sheet.count("MISMATCH") == 4


def verdict(ours, **options):
    report.compare("effect", ours, "0.50", "a paper", **options)
    return report.run.sheet[-1][-1]


@pytest.mark.usefixtures("run")
def test_an_explained_difference_is_held_to_our_own_figure():
    explained = {"because": "other data", "pinned": "0.1234", "within": 0.1}
    assert verdict(0.12344, **explained) == "differs: other data"
    assert verdict(0.1235, **explained) == "MISMATCH: ours is 0.1235, but is pinned at 0.1234"
    for moved in np.nan, np.inf, -0.1234, 0.45, 0.5:  # even to the published figure
        assert verdict(moved, **explained).startswith("MISMATCH")


@pytest.mark.usefixtures("run")
def test_nan_matches_nothing():
    assert verdict(np.nan) == verdict(np.nan, within=np.inf) == "MISMATCH"


@pytest.mark.parametrize("half", [{"because": "other data"}, {"pinned": "0.1"}])
def test_a_reason_and_a_pin_go_together(half):
    with pytest.raises(ValueError, match="go together"):
        verdict(0.1, **half)


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (1.01, 1), (np.nan, 1)])
def test_a_pinned_row_decides_the_exit_status(run, monkeypatch, factor, status):
    def study(_):
        report.compare("effect", 0.123 * factor, "0.5", "a paper", because="why", pinned="0.123")

    monkeypatch.setattr(runpy, "run_module", study)
    assert run("abortion")[0] == status
