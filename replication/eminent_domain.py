"""Do appellate rulings for the plaintiff in takings cases move GDP and house prices?

The instruments are the traits of randomly assigned judges (Belloni, Chen, Chernozhukov and Hansen,
2012), and every control is kept. No published figure is on file.

R's hdm reports 0.4146 for GDP, on the columns with mean above 0.05. That comes from a generalized
inverse that drops small singular values, in a second stage without an intercept.
"""

import econshrink as es
from replication import data, report

outcomes, results = data.load("EminentDomain.rda"), {}
for name, part in outcomes.items():
    result = es.LassoIV(part["y"], part["d"], part["z"], always=part["x"]).fit(guard=False)
    results[str(name)] = result
    report.unpublished(f"{name}, robust set {result.robust_set()}", result.params.iloc[0])
report.table("eminent_domain", es.table(results, labels={"d": "Rulings", "y": ""}, digits=4))
report.table("eminent_domain_gdp", results["logGDP"].summary())

y, d, z, x = (outcomes["logGDP"][role] for role in "ydzx")
model = es.LassoIV(y, d, z[:, z.mean(axis=0) > 0.05], x[:, x.mean(axis=0) > 0.05])
ours, why = (
    model.fit(select="instruments", guard=False).params.iloc[0],
    "hdm truncates its second stage",
)
source = "hdm's output; no paper on file"
report.compare("logGDP, hdm's columns", ours, "0.4146", source, because=why, pinned="-0.0175")
