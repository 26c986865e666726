"""Poisson regressions with fixed effects, against pyfixest, R's fixest and penppml's recorded time.

Run `taskset -c 0 python -m benchmarks.counts`, which gives every side one thread. It needs
pyfixest, and the trade data as the replication package finds them. Set RSCRIPT to an Rscript that
has fixest to time that too. Estimates are checked to agree.
"""

import time
import warnings

import numpy as np
import pandas as pd
import pyfixest as pf

import econshrink as es
from replication import data

from . import panel_designs, rscript
from .timing import header, ms, race, row, times

SLOW = 30  # seconds
PENPPML = 31.9  # seconds for its plug-in lasso on the trade data, recorded on a machine like this


def simulated(design, **size):
    case = design(np.random.default_rng(0), **size)
    ways = pd.DataFrame(case.roles["absorb"]).add_prefix("f")
    frame = pd.DataFrame(np.c_[case.d, case.X[:, :4]]).add_prefix("x")
    return frame.assign(y=case.y, g=case.roles["cluster"], **ways)


def trade():
    flows = data.load("trade.rda")
    keys = {"f0": ["exp", "time"], "f1": ["imp", "time"], "f2": ["exp", "imp"], "g": ["exp", "imp"]}
    codes = {name: flows.groupby(each).ngroup() for name, each in keys.items()}
    provisions = flows.filter(like="_prov_").rename(columns=lambda name: f"x_{name}")
    return provisions.assign(y=flows.export, **codes)


def terms(frame, letter):
    return " + ".join(name for name in frame if name[0] == letter)


def unpenalized(label, frame):
    formula, effects = f"y ~ {terms(frame, 'x')}", terms(frame, "f")

    def ours():
        roles = {"family": "poisson", "absorb": effects, "cluster": "g", "controls": []}
        result = es.DoubleSelection.from_formula(formula, frame, **roles).fit(cov_type="CV1")
        return result.params, result.bse

    def theirs(**options):
        return pf.fepois(f"{formula} | {effects}", frame, vcov={"CRV1": "g"}, **options).coef()

    def preconditioned():
        return theirs(demeaner=pf.LsmrDemeaner())

    start, found = time.perf_counter(), preconditioned()
    once = time.perf_counter() - start
    np.testing.assert_allclose(ours()[0], found, atol=1e-4)
    # On the trade data either demeaner takes minutes, so that one call is the timing.
    own, *others = race(ours, *([preconditioned, theirs] if once < SLOW else []), least=3)
    call = f"summary(fixest::fepois({formula} | {effects}, d, cluster = ~g, nthreads = 1))"
    in_r = rscript.seconds(call, frame)
    cells = ms(own), times(min(others, default=once) / own), times(in_r / own) if in_r else ""
    row(f"{label}, {len(frame):,} rows", *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    flows = trade()
    header("Unpenalized", "Ours, ms", "Against pyfixest", "Against fixest")
    unpenalized("firms and years", simulated(panel_designs.counts))
    unpenalized("firms and years", simulated(panel_designs.counts, units=20_000, periods=10))
    unpenalized("gravity", simulated(panel_designs.gravity))
    unpenalized("gravity", simulated(panel_designs.gravity, countries=100, periods=10))
    unpenalized("trade", flows)
    roles = {"family": "poisson", "absorb": terms(flows, "f"), "cluster": "g"}
    (own,) = race(
        lambda: es.Lasso.from_formula(f"y ~ {terms(flows, 'x')}", flows, **roles).fit(lam="plugin"),
        least=3,
    )
    header("Plug-in lasso", "Ours, ms", "Against penppml")
    row(f"trade, {len(flows):,} rows", ms(own), times(PENPPML / own))
