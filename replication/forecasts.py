"""Does the Minnesota prior forecast better than an unrestricted VAR, or the random walk?

The data are seven quarterly US series from 1959 to 2009, from the Federal Reserve Bank of St. Louis
and the Bureau of Labor Statistics, as shipped by statsmodels. There is no published figure. Origins
roll from 1984 on, and the prior's settings are chosen anew at each.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import econshrink as es
from replication import report

print("Data: FRED and the Bureau of Labor Statistics, from statsmodels.")
macro = sm.datasets.macrodata.load_pandas().data
macro.index = pd.period_range("1959Q1", periods=len(macro), freq="Q")
logs = 100 * np.log(macro[["realgdp", "realcons", "realinv", "cpi", "m1"]])
model = es.BayesianVAR(logs.join(macro[["unemp", "tbilrate"]]), lags=5)
prior = {"sum_of_coefficients": 1, "single_unit_root": 1}

errors = model.evaluate(4, initial=100, **prior)
report.table("forecasts", errors)
for rival in "Unrestricted VAR", "Random walk":
    ratio = np.exp(np.log(errors["Bayesian VAR"] / errors[rival]).mean())
    report.unpublished(f"RMSE over that of: {rival}", ratio)

result = model.fit(**prior)
report.figure("forecasts", result.forecast(12).plot(name="unemp"))
report.figure("forecasts_irf", result.irf(20).plot(name=("realgdp", "tbilrate")))
