"""Do 200 series help to forecast US growth, a quarter and a year ahead?

The data are FRED-QD, up to the pandemic and as last revised. Forecasts start in 1990, and each
penalty is cross-validated on the quarters that were known then.
"""

import econshrink as es
from replication import data, report

series = data.fred("fred_qd", "1960Q1", "2019Q4")
lags, first = es.lags(series, 4), report.count(116, 216)
for model in es.Lasso(series.GDPC1, lags), es.Ridge(series.GDPC1, lags):
    errors = model.evaluate([1, 4], initial=first, cumulative=True, lam="cv")
    name = errors.columns[0]
    report.table(f"horse_race_{name}", errors)
    report.table(f"horse_race_{name}_tests", errors.tests)
    report.figure(f"horse_race_{name}", errors.plot(name=4))
    ratio = errors.tests.ratio[1, "Autoregression"]
    report.unpublished(f"{name}'s RMSE over the autoregression's, a quarter ahead", ratio)
