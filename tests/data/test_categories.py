"""What particular models do with all the levels of a category, and with absorbed terms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from sklearn.linear_model import ElasticNet

import econshrink as es
from tests.support import panel

pytestmark = pytest.mark.filterwarnings("ignore:The chosen lam")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((1000, 4)), columns=["x", "v", "u", "e"])
    data["region"], data["male"] = rng.choice(list("abcde"), 1000), rng.integers(2, size=1000)
    first = data.region == "a"
    data["d"] = 2 * first + data.x + data.u
    return data.assign(y=data.d / 2 + 3 * first + first * data.x + data.male + data.e)


def test_ridge_and_the_elastic_net_solve_their_objective_with_copies(data):
    X = np.c_[data.x, data.v, 3 - 2 * data.x, data.male, 1 - data.male]
    S, y, sd = (X - X.mean(0)) / X.std(0), data.y - data.y.mean(), data.y.std(ddof=0)
    ridge = np.linalg.solve(S.T @ S / 1000 + 0.5 * np.eye(5), S.T @ y / 1000)
    np.testing.assert_allclose(es.Ridge(data.y, X).fit(lam=0.5).params[1:] * X.std(0), ridge)
    net = ElasticNet(alpha=0.3 / sd, l1_ratio=0.5, tol=1e-14).fit(S, y / sd).coef_ * sd
    np.testing.assert_allclose(
        es.ElasticNet(data.y, X).fit(lam=0.3).params[1:] * X.std(0), net, 1e-6
    )


def test_the_fused_lasso_ties_levels_only_if_they_have_an_order(data):
    def fit(region):
        return es.FusedLasso(data.y, data[["x", "v"]].assign(region=region)).fit(
            lam=0.01, lam_fused=9
        )

    np.testing.assert_allclose(
        fit(data.region.replace("a", "cc")).predict(), fit(data.region).predict()
    )
    assert fit(data.region).params["region[a]"] > 1
    assert np.ptp(fit(pd.Categorical(data.region, ordered=True)).params[1:]) < 1e-8


@pytest.mark.parametrize("terms", ["d + x + region", "d + x * region + male"])
def test_the_debiased_lasso_reports_contrasts_with_the_first_level(data, terms):
    result = es.DebiasedLasso.from_formula(f"y ~ {terms}", data).fit()
    ols = smf.ols(f"y ~ {terms}", data).fit(cov_type="HC3")
    assert set(result.params.index) == set(ols.params.index[1:])
    assert ((result.params - ols.params[result.bse.index]).abs() < 0.5 * result.bse).all()
    np.testing.assert_allclose(result.bse, ols.bse[result.bse.index], rtol=0.25)


@pytest.mark.parametrize("select", ["both", "instruments", "controls", "none"])
def test_the_names_of_an_instruments_levels_change_nothing(data, select):
    def fit(frame):
        model = es.LassoIV.from_formula("y ~ [d ~ region]", frame, controls="x + v")
        return model.fit(select=select, cov_type="HC0")

    data["x"] += data.region == "b"
    data["y"] = data.d / 2 + data.x + data.u + data.e
    result, other = fit(data), fit(data.replace({"region": {"a": "z"}}))
    assert other.tvalues["d"] == pytest.approx(result.tvalues["d"])
    assert other.first_stage.F["d"] == pytest.approx(result.first_stage.F["d"])
    np.testing.assert_allclose(other.robust_set(), result.robust_set())
    if select == "none":
        dummies = pd.get_dummies(data.region, drop_first=True, dtype=float)
        theirs = IV2SLS(data.y, data[["x", "v"]].assign(one=1), data.d, dummies).fit()
        assert result.tvalues["d"] == pytest.approx(theirs.tstats["d"])


def test_contrasts_that_the_user_names_are_kept(data):
    result = es.Lasso.from_formula("y ~ x + C(region, contr.treatment)", data).fit(lam=0)
    np.testing.assert_allclose(
        np.sort(result.params), np.sort(smf.ols("y ~ x + region", data).fit().params)
    )


@pytest.mark.parametrize(
    "model", [es.DoubleSelection, es.PartiallingOut, es.CrossFit, es.SampleSplit]
)
@pytest.mark.parametrize("male", ["male", "C(male)", "sex"])
def test_a_moderator_may_also_be_a_candidate(data, model, male):
    data["sex"] = np.array(["f", "m"])[data.male]
    result = model.from_formula(f"y ~ d * {male}", data, controls=f"x + region + {male}").fit()
    expected = model.from_formula("y ~ d * male", data, controls="x + region").fit()
    np.testing.assert_allclose(result.tvalues, expected.tvalues)


@pytest.mark.parametrize(
    "roles", [{"absorb": "unit + year"}, {"absorb": "unit", "always": "C(year)"}]
)
def test_terms_that_the_effects_absorb_are_dropped_and_reported(roles):
    data = panel().assign(repeal=lambda f: f.unit % 3 == 0)
    model = es.DoubleSelection.from_formula("y ~ repeal * C(year)", data, controls="x1", **roles)
    result = model.fit(keep=["x1"], cov_type="HC1")
    dummies = pd.get_dummies(data.year).iloc[:, 1:].mul(data.repeal, axis=0).add_prefix("e") * 1.0
    terms = " + ".join(dummies) + " + x1 + C(unit) + C(year)"
    ols = smf.ols(f"y ~ {terms}", data.join(dummies)).fit(cov_type="HC1")
    np.testing.assert_allclose(result.tvalues, ols.tvalues[list(dummies)])
    assert result.dropped["repeal"] == "absorbed"
    assert len(result.dropped) == 8
    assert "'repeal'" in str(result.summary())
    with pytest.raises(es.DataError, match="'repeal' is absorbed"):
        es.DoubleSelection.from_formula("y ~ repeal + C(year)", data, controls="x1", **roles)


@pytest.mark.parametrize("model", [es.DoubleSelection, es.CrossFit])
def test_a_moderator_that_the_candidates_reproduce_becomes_a_control(data, model):
    result = model.from_formula("y ~ d * male", data, controls="(x + male + region)**2").fit()
    assert list(result.params.index) == ["d", "d:male"]
    assert "male" in result.dropped
    assert (abs(result.params - [0.5, 0]) < 3 * result.bse).all()


def test_an_interaction_alone_takes_its_first_level_as_the_base():
    def fit(formula):
        return es.DoubleSelection.from_formula(formula, data, controls="x1", absorb="unit + year")

    data = panel().assign(repeal=lambda f: f.unit % 3 == 0)
    alone = fit("y ~ repeal:C(year)").fit()
    np.testing.assert_allclose(alone.tvalues, fit("y ~ repeal * C(year)").fit().tvalues)
    assert list(alone.dropped.values()) == ["the base of the others"]


@pytest.mark.parametrize("model", [es.DoubleSelection, es.CrossFit])
def test_collinear_treatments_are_refused(data, model):
    with pytest.raises(es.DataError, match=r"'I\(d \+ v\)' is reproduced by the other treatments"):
        model.from_formula("y ~ d + v + I(d + v)", data, controls="x")


def test_the_fused_lasso_copes_with_a_level_that_a_fold_lacks(data):
    X = data[["x", "v"]].assign(region=data.region.mask(data.index == 0, "z"))
    assert np.isfinite(es.FusedLasso(data.y, X).fit().params).all()


@pytest.mark.parametrize("form", ["{}-{}".format, lambda k, _: f"{k} {chr(65 + k)}ing"])
def test_bands_and_numbered_names_are_categories(data, form):
    data["kind"] = [form(k, k + 1) for k in data.index % 22]
    assert es.Lasso.from_formula("y ~ kind", data).fit().n_candidates == 22
