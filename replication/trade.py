"""Which provisions of trade agreements raise exports?

The data are the flows among the Americas, every fourth year from 1964 to 2016, with 16 of the
provisions in Breinlich, Corradi, Rocha, Ruta, Santos Silva and Zylkin (2021). The model is
three-way gravity. R's penppml selects provisions, and then reports errors as if it had not. Double
selection asks what one provision adds, given the others.
"""

import numpy as np

import econshrink as es
from replication import data, report

flows, countries = data.load("trade.rda"), data.load("countries.rda")
americas = countries.iso[countries.region.isin(["Americas"])]
flows = flows[flows.exp.isin(americas) & flows.imp.isin(americas)]
provisions = [name for name in flows if "_prov_" in name]
gravity = {"family": "poisson", "absorb": "exp:time + imp:time + exp:imp", "cluster": "exp:imp"}
gravity["drop_singletons"] = False  # as penppml counts them

model = es.Lasso.from_formula("export ~ " + " + ".join(provisions), flows, **gravity)
lasso = model.fit(lam=es.PlugIn(gamma=0.1 / np.log(model.nobs), first=1, initial=0))
report.table("trade_lasso", lasso.summary())
for name, theirs in ("ad_prov_14", "0.47839"), ("tf_prov_41", "0.54651"):
    report.compare(f"Post-lasso, {name}", lasso.post_params[name], theirs, "penppml's output")

formula = "export ~ " + " + ".join(lasso.selected)
others = [name for name in provisions if name not in lasso.selected]
naive = es.DoubleSelection.from_formula(formula, flows, controls=[], **gravity).fit(cov_type="CV0")
honest = es.DoubleSelection.from_formula(formula, flows, controls=others, **gravity).fit()
results = {"As penppml": naive, "Double selection": honest}
report.table("trade", es.table(results, title="Provisions and exports"))
report.unpublished("Double selection, ad_prov_14", honest.params["ad_prov_14"])
