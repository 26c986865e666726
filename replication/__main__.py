"""Runs the studies, and sets each published value beside ours."""

import argparse
import os
import runpy
import sys
import traceback
from pathlib import Path

import matplotlib
import pandas as pd

from . import report
from .data import Unavailable

STUDIES = [
    "abortion",
    "growth",
    "wage_gap",
    "eligibility",
    "institutions",
    "eminent_domain",
    "cars",
    "cholesterol",
    "supernova",
    "prostate",
    "determinants",
    "pension",
    "castle",
    "minimum_wage",
    "trade",
    "class_size",
    "smoking",
    "customers",
    "forecasts",
    "horse_race",
    "monetary",
    "simulations",
]
FAILED = "FAILED"


def main(arguments=None):
    """Return the exit status: one if a value mismatches or a study fails."""
    parser = argparse.ArgumentParser("python -m replication", description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"by default all: {', '.join(STUDIES)}")
    parser.add_argument("--quick", action="store_true", help="cut the draws")
    parser.add_argument("--output", type=Path, default=report.OUTPUT, help="folder to write")
    options = parser.parse_args(arguments)
    if unknown := set(options.studies).difference(STUDIES):
        parser.error(f"there is no study {', '.join(sorted(unknown))}")
    matplotlib.use("agg")
    report.run = run = report.Run(options.output, options.quick)
    for run.study in options.studies or STUDIES:
        print(f"\n### {run.study}\n", flush=True)
        try:
            runpy.run_module(f"replication.{run.study}")
        except Unavailable as reason:
            verdict = FAILED if os.environ.get("ECONSHRINK_DATA") else "skipped"
            report.record("all", "", "", f"{verdict}: {reason}")
        except Exception as error:
            traceback.print_exc()
            report.record("all", "", "", f"{FAILED}: {type(error).__name__}: {error}")

    columns = ["Study", "Quantity", "Published", "Ours", "Source", "Verdict"]
    sheet = pd.DataFrame(run.sheet, columns=columns)
    name = "sheet_partial" if options.studies else "sheet"
    sheet.to_csv(report.path(f"{name}.csv"), index=False)
    widths = [max([len(label), *map(len, sheet[label])]) for label in columns]
    lines = [
        "  ".join(map(str.ljust, row, widths, strict=True)).rstrip()
        for row in [columns, *run.sheet]
    ]
    bad = sum(row[-1].startswith((FAILED, report.MISMATCH)) for row in run.sheet)
    skipped = sum(row[-1].startswith("skipped") for row in run.sheet)
    lines.append(f"\nMismatches and failures: {bad}. Studies skipped: {skipped}.")
    report.path(f"{name}.txt").write_text("\n".join(lines) + "\n", "utf-8")
    print("\n### Sheet\n", *lines, sep="\n")
    return int(bad > 0)


if __name__ == "__main__":
    sys.exit(main())
