"""Did legal abortion lower crime? Belloni, Chernozhukov and Hansen (2014), Table 2.

The design follows the authors' program: 48 states over 1985 to 1997, in first differences. They
prune its columns to 284 by a numerical test whose list is lost; 291 are distinct, and give the
same selections. Their "plus" row leaves the gun law out of its eight forced controls, and for
murder it uses property crime's abortion rates. With murder's own, it is -0.120.
"""

from itertools import combinations

import numpy as np
import pandas as pd

import econshrink as es
from replication import data, report

PAPER = "BCH 2014, Table 2"
CRIMES = {"viol": "violent crime", "prop": "property crime", "murd": "murder"}
PUBLISHED = {  # estimate and standard error, for violent crime, property crime and murder
    "Differences": [("-0.152", "0.034"), ("-0.108", "0.022"), ("-0.204", "0.068")],
    "All controls": [("0.014", "0.719"), ("-0.195", "0.225"), ("2.343", "2.798")],
    "Selection": [("-0.104", "0.107"), ("-0.030", "0.055"), ("-0.125", "0.151")],
    "Plus": [("-0.082", "0.106"), ("-0.031", "0.057"), ("-0.068", "0.200")],
}
PRUNED = "the authors' list of pruned columns is lost"
DIFFERENT = {  # why, and our own estimate and standard error
    ("All controls", "viol"): (PRUNED, "0.0058", "0.7552"),
    ("All controls", "prop"): (PRUNED, "-0.1537", "0.2234"),
    ("All controls", "murd"): (PRUNED, "2.2399", "2.8190"),
    ("Plus", "murd"): ("the authors used property crime's columns", "-0.1201", "0.1741"),
}

raw = data.load("levitt_ex.dat").query("85 <= year <= 97 and statenum not in (2, 9, 12)")
raw = raw.set_index(["statenum", "year"]).sort_index()
change, lag = raw.groupby("statenum").diff().dropna(), raw.groupby("statenum").shift().dropna()
trend = (change.index.get_level_values("year").to_numpy() - 85) / 12
base = [name for name in raw if name.startswith("xx")]


def first(frame):
    return frame.groupby("statenum").transform("first")


def with_squares(frame):
    return frame.join((frame**2).add_suffix("^2"))


def controls(crime):
    own, D = [*base, f"efa{crime}"], change[base].add_prefix("D.")
    products = pd.DataFrame({f"{a}*{b}": D[a] * D[b] for a, b in combinations(D, 2)})
    means = raw[base].groupby("statenum").transform("mean").loc[D.index].add_prefix("mean.")
    initial = first(change[own].drop(columns="xxgunlaw")).add_prefix("D0.")
    parts = [D, initial, first(lag[own]).add_prefix("L0."), means]
    trended = pd.concat([*map(with_squares, parts), products], axis=1)
    times = [
        trended.mul(trend**k, axis=0).add_suffix(end) for k, end in enumerate(["", "*t", "*t^2"])
    ]
    return pd.concat([with_squares(lag[base].add_prefix("L.")), *times], axis=1)


# Unclustered loadings that start from the outcome itself and follow the lasso's own residuals.
# The authors' gamma is 0.05, with p = 284.
rule = es.PlugIn(
    gamma=0.05 * 291 / 284, loadings="independent", initial=0, first=1, post=False, max_fits=100
)
forced = [f"D.{name}" for name in base]
for i, crime in enumerate(CRIMES):
    X, formula = controls(crime), f"lpc_{crime} ~ efa{crime}"
    roles = {"absorb": "year", "cluster": "statenum"}
    model = es.DoubleSelection.from_formula(formula, change, controls=X, **roles)
    few = es.DoubleSelection.from_formula(formula, change, controls=[], always=X[forced], **roles)
    results = {
        "Differences": few.fit(cov_type="CV1", guard=False),
        "All controls": model.fit(lam=1e9, keep=list(X), cov_type="CV1", guard=False),
        "Selection": model.fit(lam=rule, cov_type="CV1", guard=False),
        "Plus": model.fit(
            lam=rule, keep=[c for c in forced if "gun" not in c], cov_type="CV1", guard=False
        ),
    }
    labels = {f"efa{crime}": "Abortion rate", f"lpc_{crime}": ""}
    options = {"labels": labels, "title": f"Abortion and {CRIMES[crime]}"}
    report.table(f"abortion_{crime}", es.table(results, **options))
    defaults = {"Our default": model.fit(), "Unguarded": model.fit(guard=False)}
    report.table(f"abortion_{crime}_defaults", es.table(defaults, **options))
    for row, result in results.items():
        why, *pins = DIFFERENT.get((row, crime), (None, None, None))
        # After selection, the authors' small-sample factor does not count the 12 year effects.
        free = 576 - 1 - len(result.selected)
        factor = np.sqrt((free - 12) / free) if row in ("Selection", "Plus") else 1
        found = {
            f"{CRIMES[crime]}, {row}": result.params.iloc[0],
            "  std err, on the authors' df": factor * result.bse.iloc[0],
        }
        for (name, ours), theirs, pin in zip(found.items(), PUBLISHED[row][i], pins, strict=True):
            report.compare(name, ours, theirs, PAPER, because=why, pinned=pin)
