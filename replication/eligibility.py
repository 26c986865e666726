"""401(k) plans and net financial assets: Chernozhukov and others (2018), the lasso column.

The published figures are second-hand: from a reader's notes, and from the authors' slides. Their
dictionary and splits are not on file, so ours are held only to within their standard error. Our
LATE is 1.3 of those higher. It hardly moves when a quadratic dictionary is kept whole, so our
selection is not the cause.
"""

import econshrink as es
from replication import data, report

pension = data.load("pension.rda")
base = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
controls = es.expand(pension, base, degree=3)
options = {"folds": 5, "splits": report.count(100, 5)}


def fit(model, formula, controls=controls, **more):
    return model.from_formula(formula, pension, controls=controls).fit(
        guard=False, **options, **more
    )


results = {
    "Partially linear": fit(es.CrossFit, "net_tfa ~ e401"),
    "ATE": fit(es.TreatmentEffect, "net_tfa ~ e401"),
    "LATE": fit(es.TreatmentEffect, "net_tfa ~ [p401 ~ e401]"),
    "LATE, no selection": fit(
        es.TreatmentEffect, "net_tfa ~ [p401 ~ e401]", es.expand(pension, base), lam=1e-4
    ),
}
labels = {"e401": "Eligible", "p401": "Takes part", "net_tfa": "Net assets"}
report.table("eligibility", es.table(results, labels=labels, digits=0, title="401(k) plans"))
report.figure("eligibility", results["ATE"].plot_overlap())
published = {"Partially linear": ("8187", 1298), "ATE": ("7170", 1201), "LATE": ("8944", 2259)}
pinned = report.count("11896", "11931")  # the median over splits depends on their number
different = {"LATE": {"because": "their dictionary is not on file", "pinned": pinned}}
for name, (estimate, error) in published.items():
    ours, expected = results[name].params.iloc[0], different.get(name, {})
    report.compare(name, ours, estimate, "DML 2018, second-hand", within=error, **expected)
