"""The BG/NBD model of repeat buying (Fader, Hardie and Lee, 2005), and how not to penalize it.

The CDNOW data come from the lifetimes package, whose tests also quote the paper's estimates: those
figures are second-hand. In a small sample the likelihood needs a penalty. The log penalty looks
scale-free, but it drags parameters to zero.
"""

from importlib.metadata import distribution

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import betaln, gammaln

import econshrink as es
from replication import report

print("Data: CDNOW; Fader, Hardie and Lee (2005), from the lifetimes package.")
file = distribution("lifetimes").locate_file("lifetimes/datasets/cdnow_customers_summary.csv")
customers = pd.read_csv(file)
START = {"r": 1.0, "alpha": 1.0, "a": 1.0, "b": 1.0}


def likelihood(frame):
    x, recency, age = frame[["frequency", "recency", "T"]].to_numpy().T

    def loglike(theta):
        r, alpha, a, b = theta
        common = gammaln(r + x) - gammaln(r) + r * np.log(alpha) - betaln(a, b)
        alive = betaln(a, b + x) - (r + x) * np.log(alpha + age)
        gone = betaln(a + 1, b + np.maximum(x - 1, 0)) - (r + x) * np.log(alpha + recency)
        return common + np.logaddexp(alive, np.where(x > 0, gone, -np.inf))

    return loglike


full = es.PenalizedMLE(likelihood(customers), START, positive=True).fit(lam=0)
report.table("customers", full.summary())
published = {"r": "0.243", "alpha": "4.414", "a": "0.793", "b": "2.426", "llf": "-9582.4"}
for name, ours in [*full.params.items(), ("llf", full.llf)]:
    report.compare(name, ours, published[name], "FHL 2005, second-hand")

PENALTIES = {
    "l1": {"penalty": "l1"},
    "l2": {"penalty": "l2"},
    "log_squared": {"penalty": "log_squared", "center": [0.5, 5, 1, 2]},
    "log": {"penalty": lambda theta: np.log(theta).sum()},
}
rows = {}
for first in 0, 100, 200:
    few, sample = likelihood(customers[first : first + 100]), f"{first + 1} to {first + 100}"
    for label, options in PENALTIES.items():
        try:
            rows[sample, label] = (
                es.PenalizedMLE(few, START, positive=True).fit(lam=1, **options).params
            )
        except es.ConvergenceError as error:
            print(f"Customers {sample}, {label}: {error}\n")
            rows[sample, f"{label}: collapses"] = full.params * np.nan
    # An optimizer that does not check runs to whatever bound it is given, and reports that.
    naive = optimize.minimize(
        lambda x, f=few: x.sum() - f(np.exp(x)).sum(), np.zeros(4), bounds=[(-20, 20)] * 4
    )
    rows[sample, "log, unchecked"] = pd.Series(np.exp(naive.x), list(START))
table, rest = pd.DataFrame(rows).T, likelihood(customers[300:])
table["others' log-likelihood"] = table.dropna().apply(lambda t: rest(t).sum(), axis=1)
report.table("customers_penalties", table)
report.unpublished("Least parameter, log penalty unchecked", table[list(START)].min(axis=None))
