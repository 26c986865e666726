"""Efron's (2014) supernova example: lasso predictions of brightness, by a parametric bootstrap.

No published figure is on file. The penalty is chosen by AIC, and the noise level by OLS.
"""

import numpy as np
import pandas as pd

import econshrink as es
from replication import data, report

stars = data.load("supernova.RData")
model = es.Lasso.from_formula("Magnitude ~ .", stars)
fitted = model.fit(lam=0).predict()
sigma = np.sqrt(((stars.Magnitude - fitted) ** 2).sum() / (len(stars) - 11))

aic = es.InformationCriterion("aic", lams=[0, *np.geomspace(1e-3, 2, 100)])


def predictions(frame):
    return es.Lasso.from_formula("Magnitude ~ .", frame).fit(lam=aic).predict()


noise = {"method": "parametric", "outcome": "Magnitude", "fitted": fitted, "sigma": sigma}
boot = es.bootstrap(predictions, stars, reps=report.count(4000, 600), **noise)
columns = {"fit": boot.params, "se": boot.bse, "smoothed": boot.smoothed_params}
table = pd.DataFrame(columns | {"smoothed se": boot.smoothed_bse})
report.table("supernova", table)
report.figure("supernova", model.path().plot())
report.unpublished("Std err, smoothed over plain", (table["smoothed se"] / table.se).mean())
