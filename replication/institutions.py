"""Do institutions raise income? Settler mortality as the instrument, with controls selected.

No published figure is on file, so the comparison is with the output of R's hdm 0.3.2. It counts
six products of region dummies that are all zero among its 21 controls; a smaller gamma undoes that.
"""

import numpy as np

import econshrink as es
from replication import data, report

controls = "(Latitude + Latitude2 + Africa + Asia + Namer + Samer)**2"
model = es.LassoIV.from_formula("GDP ~ [Exprop ~ logMort]", data.load("AJR.rda"), controls=controls)
results = {
    "All controls": model.fit(select="none", guard=False),
    "Selected": model.fit(select="controls", guard=False),
    "As hdm": model.fit(
        select="controls", guard=False, lam=es.PlugIn(gamma=0.1 / np.log(64) * 15 / 21)
    ),
}
report.table("institutions", es.table(results, labels={"Exprop": "Property rights"}))
report.table("institutions_summary", results["Selected"].summary())
report.compare(
    "As hdm", results["As hdm"].params.iloc[0], "0.845027", "hdm's output; no paper on file"
)
