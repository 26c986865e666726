"""Which of 41 variables explain growth? Model averaging, as in Fernandez, Ley and Steel (2001).

Their prior has g = max(n, p^2), and all models alike. No published figure is on file, so the
comparison is with the output of R's BMS 0.3.5, which enumerates twelve of the variables.
"""

import econshrink as es
from replication import data, report

growth = data.load("datafls.rda").rename(columns={"y": "growth"})
model = es.SpikeSlab.from_formula("growth ~ .", growth)
result = model.fit(g=41**2, inclusion_prior=0.5, sweeps=report.count(None, 20_000))
report.table("determinants", result.summary())
report.figure("determinants", result.plot())
report.unpublished("Mean model size", result.inclusion.sum())

twelve = "GDP60 + Confucian + LifeExp + EquipInv + SubSahara + Muslim + RuleofLaw + YrsOpen"
twelve += " + EcoOrg + Protestants + Mining + NequipInv"
exact = es.SpikeSlab.from_formula(f"growth ~ {twelve}", growth).fit(g=144, inclusion_prior=0.5)
for name, theirs in ("EquipInv", "0.977132"), ("YrsOpen", "0.566311"), ("Mining", "0.527483"):
    report.compare(
        f"Inclusion of {name}, among 12 variables",
        exact.inclusion[name],
        theirs,
        "BMS's output; no paper on file",
    )
