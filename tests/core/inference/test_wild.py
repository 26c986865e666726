"""The wild cluster bootstrap, against the package wildboottest and against plain refits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from wildboottest.wildboottest import wildboottest

import econshrink as es
from econshrink.core.inference import wild
from tests.core.inference.test_covariance import FITS
from tests.support import confounded, few_treated

pytestmark = pytest.mark.filterwarnings("ignore::econshrink.EconshrinkWarning")


def fit(data, **roles):
    model = es.DoubleSelection.from_formula("y ~ d + a", data, controls=[], always="x", **roles)
    return model.fit()


@pytest.mark.parametrize(("clusters", "weights"), [(10, "webb"), (16, "rademacher")])
def test_it_equals_wildboottest(clusters, weights):
    data = few_treated(1).query("g < @clusters")
    X = pd.get_dummies(data[["d", "a", "x", "t"]], columns=["t"], dtype=float)
    ours = fit(data, cluster="g", absorb="t").wild_test(50_000, weights=weights)
    options = {"cluster": data.g, "weights_type": weights, "B": 50_000, "seed": 1, "show": False}
    theirs = wildboottest(sm.OLS(data.y, X), param="d", parallel=False, **options)["p-value"]
    assert ours.pvalues["d"] == pytest.approx(theirs["d"], abs=0.01)


@pytest.mark.parametrize("written_out", [True, False])
def test_each_draw_is_a_refit_under_the_null(written_out, monkeypatch):
    data = few_treated().assign(w=lambda f: 1 + f.b**2)
    if not written_out:
        monkeypatch.setattr(wild, "MOST_DUMMIES", 0)
    X = pd.get_dummies(data[["d", "a", "x", "t"]], columns=["t"], dtype=float)
    null = sm.WLS(data.y - 0.3 * data.d, X.drop(columns="d"), data.w).fit()
    statistics = [
        sm.WLS(null.fittedvalues + null.resid * v[data.g], X, data.w)
        .fit(cov_type="cluster", cov_kwds={"groups": data.g})
        .tvalues["d"]
        for v in np.vstack(list(wild._weights("webb", 200, 3, 16)))
    ]
    result = fit(data, cluster="g", absorb="t", weights="w")
    found = result.wild_test(200, 3, null={"d": 0.3}, weights="webb").pvalues["d"]
    assert found == np.mean(np.abs(statistics[1:]) >= abs(statistics[0]))


def test_the_interval_inverts_the_test():
    result = fit(few_treated(), cluster="g")
    test = pickle.loads(pickle.dumps(result.wild_test()))
    for end in test.conf_int(0.1).to_numpy().T:
        np.testing.assert_allclose(result.wild_test(null=end).pvalues, 0.1, atol=0.001)


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("size", [1, 4])
def test_with_many_clusters_it_gives_the_usual_interval(name, size):
    y, d, X = confounded(n=1200, p=8)
    d -= 0.8 * X[:, :3] @ [1, 0.6, 0.3]  # or a few rows carry most of the ATT's weight
    result = FITS[name](y, 1.0 * (d > 0), X, cluster=np.arange(1200) // size if size > 1 else None)
    gaps = result.wild_test(4999).conf_int() - result.conf_int()
    assert np.abs(gaps).max(axis=None) < 0.2 * result.bse.iloc[0]


def test_few_clusters_get_webbs_weights():
    y, d, _ = confounded(n=400)
    for count, treated, name in (
        (10, d, "Webb"),
        (40, d, "Rademacher"),
        (40, np.arange(400) % 40 < 3, "Webb"),
    ):
        result = es.DoubleSelection(y, treated, None, cluster=np.arange(400) % count).fit()
        assert name in str(result.wild_test(100).summary())


def test_what_it_cannot_do_is_refused():
    data = few_treated()
    for roles in {"cluster": "g + t"}, {"hac": 2}:
        with pytest.raises(ValueError, match="one `cluster` column"):
            fit(data, **roles).wild_test()
    with pytest.raises(ValueError, match="no single regression"):
        es.SampleSplit(*confounded()).fit().wild_test()
