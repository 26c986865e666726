"""Do poorer countries grow faster, given their other characteristics?

No published figure is on file, so the comparison is with the output of R's hdm 0.3.2.
"""

import econshrink as es
from replication import data, report

growth = data.load("GrowthData.rda").drop(columns="intercept")
model = es.DoubleSelection.from_formula("Outcome ~ gdpsh465", growth, controls=".")
results = {
    "None": es.DoubleSelection.from_formula("Outcome ~ gdpsh465", growth, controls=[]).fit(),
    "Double": model.fit(guard=False),
    "Guarded": model.fit(),
    "Partial": es.PartiallingOut.from_formula("Outcome ~ gdpsh465", growth, controls=".").fit(
        guard=False
    ),
}
labels = {"gdpsh465": "Initial GDP", "Outcome": "Growth"}
report.table("growth", es.table(results, labels=labels, title="Convergence"))
report.figure("growth", results["Double"].plot_sensitivity())
for name, theirs in ("Double", "-0.050006"), ("Partial", "-0.049811"):
    report.compare(name, results[name].params.iloc[0], theirs, "hdm's output; no paper on file")
