"""How does the gender gap in log wages vary with marriage, schooling, region and experience?

No published figure is on file, so the comparison is with the output of R's hdm 0.3.2, which
partials out one target at a time. Its solver stops early and it counts a duplicate column, which
changes some selections, so estimates are held to half of its standard error. The joint table is
our debiased lasso, with simultaneous bands and Romano-Wolf p-values.
"""

import econshrink as es
from replication import data, report

HDM = {  # estimate and standard error
    "female": ("-0.15492", 0.0502),
    "female:widowed": ("0.13610", 0.0907),
    "female:divorced": ("0.13694", 0.0222),
    "female:separated": ("0.02330", 0.0532),
    "female:nevermarried": ("0.18685", 0.0199),
    "female:hsd08": ("0.02781", 0.1209),
    "female:hsd911": ("-0.11934", 0.0519),
    "female:hsg": ("-0.01289", 0.0192),
    "female:cg": ("0.01014", 0.0183),
    "female:ad": ("-0.03046", 0.0218),
    "female:mw": ("-0.00106", 0.0192),
    "female:so": ("-0.00818", 0.0194),
    "female:we": ("-0.00423", 0.0212),
    "female:exp1": ("0.00494", 0.0078),
    "female:exp2": ("-0.15952", 0.0453),
    "female:exp3": ("0.03845", 0.0079),
}
cps = data.load("cps2012.rda").astype(float)
traits = " + ".join(name.removeprefix("female:") for name in list(HDM)[1:])
terms = f"({traits})**2 + " + " + ".join(HDM)
for target, (theirs, error) in HDM.items():
    model = es.PartiallingOut.from_formula(f"lnw ~ {target}", cps, controls=f"{terms} - {target}")
    ours = model.fit(guard=False).params[target]
    report.compare(target, ours, theirs, "hdm's output; no paper on file", within=error / 2)

joint = es.DebiasedLasso.from_formula(f"lnw ~ {terms}", cps).fit(targets=list(HDM))
band = joint.conf_int(simultaneous=True).set_axis(["low", "high"], axis=1)
table = joint.params.to_frame("coef").assign(se=joint.bse).join(band)
report.table("wage_gap", table.assign(**{"adj. p": joint.adjusted_pvalues()}))
report.figure("wage_gap", es.coefplot([joint]))
