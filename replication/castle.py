"""Do castle-doctrine laws raise homicide?

The data are 50 states over 2000 to 2010, from Cheng and Hoekstra (2013), as shipped by the
causaldata package. The controls are built here; they are not the paper's specification.
"""

from causaldata import castle

import econshrink as es
from replication import report

print("Data: Cheng and Hoekstra (2013), from the causaldata package.")
data = castle.load_pandas().data
base = ["unemployrt", "poverty", "l_income", "l_police", "l_prisoner", "l_lagprisoner"]
base += [
    "blackm_15_24",
    "whitem_15_24",
    "blackm_25_44",
    "whitem_25_44",
    "l_exp_subsidy",
    "l_exp_pubwelfare",
]
controls = es.expand(
    data, base, degree=3, unit="sid", time="year", initial=True, means=True, trends=3
)
roles = {"absorb": "sid + year", "cluster": "sid", "weights": "popwt"}
model = es.DoubleSelection.from_formula("l_homicide ~ post", data, controls=controls, **roles)
results = {"Jackknife": model.fit(), "Usual clustered": model.fit(cov_type="CV1")}
labels = {"post": "Castle doctrine", "sid": "state"}
report.table("castle_summary", results["Jackknife"].summary())
report.table("castle", es.table(results, labels=labels, title="Homicide"))
report.unpublished("Castle doctrine, two-way regression", results["Jackknife"].params["post"])

panel = {"unit": "sid", "time": "year", "weights": "popwt"}
study = es.EventStudy.from_formula("l_homicide ~ post", data, controls=base, **panel)
result = study.fit(anticipation=1)  # `post` starts with a law's first full year
report.figure("castle_event_study", result.plot())
report.unpublished("Castle doctrine, event study", result.overall.params["post"])
