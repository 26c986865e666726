"""The two coverage studies. Under --quick they have too few samples to mean anything."""

import pandas as pd

from replication import coverage, coverage_effects, report

for name, lines in {
    "coverage": coverage.lines(report.count(2000, 8), report.count(500, 1)),
    "coverage_effects": coverage_effects.lines(report.count(1000, 4)),
}.items():
    lines = "\n".join(lines).splitlines()
    header, _, *rows = (line[2:-2].split(" | ") for line in lines if line.startswith("|"))
    report.path(f"{name}.md").write_text("\n".join(lines) + "\n", "utf-8")
    table = pd.DataFrame(rows, columns=header).set_index(header[:-3])
    report.table(name, table, quiet=report.run.quick)
    report.record(name, "", "", report.count("no published figure on file", "only a trial run"))
