"""EventStudy without selection, against R's did, DoubleML and pyfixest.

Run `taskset -c 0 python -m benchmarks.adoption`, which gives every side one thread. It needs
pyfixest. Set RSCRIPT to an Rscript that has did to time that too. Each side gives the effects by
event time and their errors, against never-treated units. pyfixest's saturated regression does that
job only without controls, and is then checked to agree. DoubleML cross-fits, in two folds here.
"""

import warnings

import numpy as np
import pandas as pd
import pyfixest as pf
from doubleml.data import DoubleMLPanelData
from doubleml.did import DoubleMLDIDMulti
from sklearn.linear_model import LinearRegression, LogisticRegression

import econshrink as es

from . import panel_designs, rscript
from .timing import header, ms, race, row, times


def panel(units, periods, cohorts, controls):
    dates = np.linspace(2, periods - 1, cohorts).astype(int)
    case = panel_designs.adoption(np.random.default_rng(0), units, periods=periods, dates=dates)
    frame = pd.DataFrame(case.X[:, :controls]).add_prefix("x")
    frame = frame.assign(y=case.y, d=1 * case.d, id=case.roles["unit"], t=case.roles["time"] + 1)
    first = frame.t.where(case.d).groupby(frame.id).transform("min")
    return frame.assign(first=first.fillna(0).astype(int))


def compare(units, periods, cohorts, controls):
    frame = panel(units, periods, cohorts, controls)
    names = list(frame.columns[:controls])

    def ours(role="always", **options):
        model = es.EventStudy.from_formula("y ~ d", frame, unit="id", time="t", **{role: names})
        result = model.fit(comparison="never", **options)
        return result.params, result.bse

    def double_ml():
        given = frame.assign(first=frame["first"].replace(0, np.inf), one=1.0)
        given = DoubleMLPanelData(given, "y", "first", "t", "id", x_cols=names or ["one"])
        learners = LinearRegression(), LogisticRegression(alpha=0, solver="newton-cholesky")
        return DoubleMLDIDMulti(given, *learners, n_folds=2).fit().aggregate("eventstudy")

    def saturated():
        return pf.event_study(frame, "y", "id", "t", "first", estimator="saturated").aggregate()

    if not names:
        np.testing.assert_allclose(saturated().Estimate.astype(float), ours()[0], atol=1e-6)
    calls = [lambda: ours(cov_type="CV0"), ours, double_ml]
    same, default, peer, last = race(
        *calls, (lambda: ours("controls")) if names else saturated, least=3
    )
    call = (
        f'did::aggte(did::att_gt("y", "t", "id", "first", ~{" + ".join(names) or 1}, d, '
        'bstrap = FALSE, cband = FALSE, base_period = "universal"), "dynamic")'
    )
    peers = rscript.seconds(call, frame), peer, None if names else last
    cells = (times(each / same) if each else "" for each in peers)
    label = f"{units:,} x {periods}, {cohorts} cohorts, {controls} controls"
    row(label, ms(same), *cells, ms(default), ms(last) if names else "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peers = "Against did", "DoubleML", "pyfixest"
    header("Units x periods", "Ours, ms", *peers, "With the jackknife, ms", "And selection, ms")
    for size in [
        (500, 5, 3, 0),
        (500, 5, 3, 1),
        (5000, 10, 3, 0),
        (5000, 10, 3, 50),
        (2000, 20, 10, 5),
        (100_000, 6, 3, 5),
    ]:
        compare(*size)
