"""Efron's (2014) cholesterol example: a polynomial's degree is chosen by Cp in every draw.

The figures on file are not Efron's. They are a 2015 course replication by Bhatnagar and Turgeon,
with 4,000 draws. Shares are held to three Monte Carlo errors of both runs, and their rounding.
"""

import numpy as np
from numpy.polynomial import Polynomial

import econshrink as es
from replication import data, report

SOURCE = "course replication, second-hand"
trial = data.load("cholesterol.RData").rename(columns={"cholesterol.decrease": "decrease"})
lowest = trial.compliance.min()


def analysis(frame):
    x, y = frame.compliance.to_numpy(), frame.decrease.to_numpy()
    fits = [Polynomial.fit(x, y, degree) for degree in range(1, 7)]
    best = min(fits, key=lambda fit: np.sum((y - fit(x)) ** 2) + 2 * 22**2 * len(fit.coef))
    return {"subject 1": best(lowest), "degree": best.degree()}


boot = es.bootstrap(analysis, trial, reps=report.count(4000, 1000))
report.table("cholesterol", boot.summary())
report.figure("cholesterol", boot.plot(name="subject 1"))
report.compare("Degree chosen", boot.params["degree"], "3", SOURCE)
report.compare("Fit for subject 1", boot.params["subject 1"], "2.71", SOURCE)
for degree, percent in enumerate([20, 13, 35, 8, 19, 5], 1):
    error = np.sqrt(percent * (100 - percent) * (1 / 4000 + 1 / boot.reps))
    ours = 100 * (boot.draws.degree == degree).mean()
    report.compare(
        f"% degree {degree}", ours, str(percent), SOURCE, within=round(3 * error + 0.5, 1)
    )
report.unpublished("Std err, smoothed over plain", (boot.smoothed_bse / boot.bse)["subject 1"])
