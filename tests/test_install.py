"""The package works outside its checkout, and the manual's examples run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_in_the_manual_run(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    pattern, printed = r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", ""
    for example, shown in re.findall(pattern, page.read_text("utf-8"), re.S):
        exec(example, namespace)
        printed += (output := capsys.readouterr().out)
        assert not shown or output == shown
    assert printed


def test_works_where_no_cache_folder_is_writable(tmp_path):
    """Files stand where the cache folders would go, which stops even root from making them."""
    shutil.copytree(
        ROOT / "econshrink", tmp_path / "econshrink", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "econshrink" / "engine" / "__pycache__").touch()
    blocked = tmp_path / "blocked"
    blocked.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "x"))
    code = "import econshrink as es; es.engine.jit.compile_from_now(); "
    code += "print(es.Lasso([1, 2, 4, 3, 7], [1, 2, 3, 4, 5]).fit(lam=0.1))"
    run = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | folders,
        capture_output=True,
        text=True,
    )
    assert "1 of 1 selected" in run.stdout, run.stderr
    assert run.stderr.count("compiling") == 1
    assert "NUMBA_CACHE_DIR" in run.stderr or sys.platform == "win32"
