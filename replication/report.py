"""Where a study's tables, figures and comparisons go."""

from dataclasses import dataclass, field
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

MISMATCH = "MISMATCH"
OUTPUT = Path(__file__).with_name("output")


@dataclass
class Run:
    folder: Path = OUTPUT
    quick: bool = False
    study: str = ""
    sheet: list = field(default_factory=list)


run = Run()


def count(full, quick):
    """A number of draws: the second under --quick."""
    return quick if run.quick else full


def path(name):
    run.folder.mkdir(parents=True, exist_ok=True)
    return run.folder / name


def table(name, shown, quiet=False):
    """Print a summary, an es.table or a frame, and write it as text and as LaTeX."""
    if isinstance(shown, pd.DataFrame):
        text = shown.to_string(float_format="{:.3f}".format, na_rep="")
        style = shown.style.format(precision=3, escape="latex", na_rep="")
        style = style.format_index(escape="latex").format_index(escape="latex", axis=1)
        latex = style.to_latex(hrules=True, multirow_align="naive")
    else:
        text, latex = shown.as_text(), shown.as_latex()
    if not quiet:
        print(text, end="\n\n")
    path(f"{name}.txt").write_text(text + "\n", "utf-8")
    path(f"{name}.tex").write_text(latex + "\n", "utf-8")


def figure(name, ax):
    """Write a plot as PDF and as PNG."""
    for kind in "pdf", "png":
        ax.figure.savefig(path(f"{name}.{kind}"), dpi=130)
    plt.close(ax.figure)


def compare(quantity, ours, theirs, source, *, within=None, because=None):
    """Hold our value to theirs, given as printed: to its last digit, or `within` a distance.

    `because` explains a difference that is expected.
    """
    digits = len(theirs.partition(".")[2])
    gap = abs(ours - float(theirs))
    if gap <= 0.5001 * 10**-digits:
        verdict = "match"
    elif within is not None and gap <= within:
        verdict = f"within {within:g}"
    else:
        verdict = f"differs: {because}" if because else MISMATCH
    record(quantity, theirs, f"{ours:.{digits}f}", verdict, source)


def unpublished(quantity, ours):
    """Report a value that has no published figure on file."""
    record(quantity, "", f"{ours:.4g}", "no published figure on file")


def record(quantity, theirs, ours, verdict, source=""):
    run.sheet.append((run.study, quantity, theirs, ours, source, verdict))
    print(f"{quantity}: {ours}" + f", against {theirs} ({source})" * bool(theirs) + f"; {verdict}")
