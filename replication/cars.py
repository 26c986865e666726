"""How does the demand for cars fall with price? The logit model of Berry, Levinsohn and Pakes.

No published figure is on file, so the comparison is with the output of R's hdm 0.3.2. The
sup-score set is empty: the instruments disagree with each other, so the model is rejected.
"""

import econshrink as es
from replication import data, report

blp = data.load("BLP.rda")
cars, Z = blp["BLP"], blp["Z"].to_pandas().set_axis(blp["BLP"].index).rename(columns=str)
X = cars[["hpwt", "air", "mpd", "space"]]
model = es.LassoIV(cars.y, cars.price, Z, X)
dictionary = es.expand(X.assign(trend=cars.trend), degree=3)
results = {
    "OLS": es.DoubleSelection(cars.y, cars.price, X[[]], always=X).fit(),
    "2SLS": model.fit(select="none", guard=False),
    "Selected": model.fit(guard=False),
    "Augmented": es.LassoIV(cars.y, cars.price, blp["augZ"], dictionary).fit(guard=False),
}
report.table(
    "cars", es.table(results, labels={"y": "Log share"}, title="Price and log market share")
)
report.table("cars_summary", results["Selected"].summary())
report.figure("cars", es.coefplot(results))
for name, theirs in ("2SLS", "-0.135710"), ("Selected", "-0.187827"):
    report.compare(name, results[name].params.iloc[0], theirs, "hdm's output; no paper on file")
