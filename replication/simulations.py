"""The two coverage studies. Under --quick they have too few samples to mean anything."""

from replication import coverage, coverage_effects, report

for name, lines in {
    "coverage": coverage.lines(report.count(2000, 8), report.count(500, 1)),
    "coverage_effects": coverage_effects.lines(report.count(1000, 4)),
}.items():
    text = "\n".join(lines)
    print(text, end="\n\n")
    report.path(f"{name}.md").write_text(text + "\n", "utf-8")
    report.record(f"{name}.md", "", "", "no published figure on file")
