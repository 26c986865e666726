"""Prostate cancer: Hastie, Tibshirani and Friedman, Elements of Statistical Learning, Tables 3.2-3.

The book gives no tuning values. So the lasso and ridge are set where their first coefficient is the
book's, and the others are compared, to 0.002 since that anchor is itself rounded.
"""

import pandas as pd
from scipy.optimize import brentq

import econshrink as es
from replication import data, report

prostate = data.load("prostate.data")
X, y, train = prostate.loc[:, "lcavol":"pgg45"], prostate.lpsa, prostate.train == "T"
X = (X - X.mean()) / X.std()
BOOK = {  # the eight slopes, and the test error
    "OLS": "0.680 0.263 -0.141 0.210 0.305 -0.288 -0.021 0.267 0.521",
    "Ridge": "0.420 0.238 -0.046 0.162 0.227 0.000 0.040 0.133 0.492",
    "Lasso": "0.533 0.169 0.000 0.002 0.094 0.000 0.000 0.000 0.479",
}


def anchored(model, lcavol, **options):
    def gap(lam):
        return model.fit(lam=lam, **options).params["lcavol"] - lcavol

    return model.fit(lam=brentq(gap, 0.05, 2), **options)


# The book's lasso standardizes again within the training rows, as we do. Its ridge does not.
lasso, ridge = es.Lasso(y[train], X[train]), es.Ridge(y[train], X[train])
fits = {
    "OLS": lasso.fit(lam=0),
    "Ridge": anchored(ridge, 0.420, penalty_weights=1 / X[train].var()),
    "Lasso": anchored(lasso, 0.533),
}
table = pd.DataFrame({name: fit.params for name, fit in fits.items()})
table.loc["test error"] = [((y - fit.predict(X))[~train] ** 2).mean() for fit in fits.values()]
report.table("prostate", table)
report.figure("prostate", lasso.path().plot())
for name, printed in BOOK.items():
    for row, theirs in list(zip(table.index[1:], printed.split(), strict=True))[name != "OLS" :]:
        within = None if name == "OLS" else 0.002
        report.compare(
            f"{name}, {row}", table.loc[row, name], theirs, "ESL, Table 3.3", within=within
        )

t = es.DoubleSelection(y[train], X[train], X[train][[]]).fit(cov_type="nonrobust").tvalues
for row, theirs in zip(
    X, ["5.37", "2.75", "-1.40", "2.06", "2.47", "-1.87", "-0.15", "1.74"], strict=True
):
    report.compare(f"z, {row}", t[row], theirs, "ESL, Table 3.2")
