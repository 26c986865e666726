"""How do output and jobs respond to a rise in the federal funds rate?

The data are FRED-MD, until rates reached zero. As in Bernanke, Boivin and Eliasz (2005), output,
jobs and prices are slow: the Fed sees them within the month, and they react only later.
"""

import econshrink as es
from replication import data, report

series = data.fred("fred_md", "1960-01", "2008-10", levels=["FEDFUNDS"])
series = series.loc[:, ~series.columns.str.endswith("FFM")]  # spreads over the rate itself
slow = [*series.loc[:, "RPI":"AWHMAN"], *series.loc[:, "CPIAUCSL":"CES3000000008"]]
for name, label in {"INDPRO": "Industrial production", "PAYEMS": "Employment"}.items():
    model = es.LocalProjection(series[name], series.FEDFUNDS, series, lags=13, contemporaneous=slow)
    result = model.fit(horizons=48, cumulative=True)
    report.table(f"monetary_{name}", result.summary(), quiet=True)
    report.figure(f"monetary_{name}", result.plot())
    report.unpublished(f"{label} after two years, percent per point", result.params[24])
