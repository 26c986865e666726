"""The replication runner's verdicts, and its handling of data that is absent or altered."""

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
