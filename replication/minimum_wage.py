"""Do higher minimum wages cut teenagers' employment?

The data are 500 counties over 2003 to 2007, a sample of those in Callaway and Sant'Anna (2021).
States raised their minimum in 2004, 2006 or 2007, or not at all. The laws are the states', so the
last column clusters by state, which R's did example does not.
"""

import econshrink as es
from replication import data, report

counties = data.load("mpdta.rda").astype({"year": int, "countyreal": int})
counties["raised"] = (counties["first.treat"] > 0) & (counties.year >= counties["first.treat"])
counties["state"] = counties.countyreal // 1000
panel = {"unit": "countyreal", "time": "year"}

model = es.EventStudy.from_formula("lemp ~ raised", counties, always="lpop", **panel)
as_did = model.fit(comparison="never", cov_type="CV0")
controls = es.expand(counties, ["lpop"], degree=3, splines=4)
by_county, by_state = (
    es.EventStudy.from_formula("lemp ~ raised", counties, controls=controls, **panel, **roles).fit()
    for roles in ({}, {"cluster": "state"})
)
results = {"As did": as_did.overall, "Default": by_county.overall, "By state": by_state.overall}
labels = {"raised": "Minimum raised", "lemp": "Log jobs", "countyreal": "county"}
report.table("minimum_wage", es.table(results, labels=labels, title="Teenagers' employment"))
report.table("minimum_wage_summary", by_county.summary())
report.figure("minimum_wage", by_county.plot())

source = "did's output; the paper uses all counties"
report.compare("Overall effect", as_did.overall.params["raised"], "-0.041752", source)
report.compare("Its standard error", as_did.overall.bse["raised"], "0.011503", source)
report.compare("Two years on", as_did.params[2], "-0.140448", source)
