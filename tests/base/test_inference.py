"""What every inference result has: residuals, and each equation's penalty and tuning."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import econshrink as es
from tests.support import confounded, controls_of, panel

FOLDS = np.arange(400) % 4


def everything(lam):
    y, d, X = confounded(n=400, p=12)
    Z = np.c_[d, d] + np.random.default_rng(1).standard_normal((400, 2))
    return {
        "double": lambda: es.DoubleSelection(y, d, X).fit(lam=lam),
        "logit": lambda: es.DoubleSelection(y > 0, d, X, family="binomial").fit(lam=lam),
        "partialling": lambda: es.PartiallingOut(y, d, X).fit(lam=lam),
        "cross": lambda: es.CrossFit(y, d, X).fit(lam=lam, folds=FOLDS),
        "split": lambda: es.SampleSplit(y, d, X).fit(lam=lam, splits=3),
        "debiased": lambda: es.DebiasedLasso(y, X).fit(lam=lam, targets=["x2"]),
        "iv": lambda: es.LassoIV(y, d, Z, X).fit(lam=lam),
        "average": lambda: es.TreatmentEffect(y, Z[:, 0] > 0, X).fit(lam=lam, folds=FOLDS),
    }


@pytest.mark.parametrize("name", everything(None))
def test_a_given_level_is_reported_for_every_equation(name):
    result = everything(0.05)[name]()
    assert result.lam.index[0] == "y"
    assert len(result.lam) >= 2
    np.testing.assert_allclose(result.lam, 0.05)
    assert result.tuning is None
    assert len(result.resid) == 400
    assert abs(result.resid.mean()) < 0.1 * result.resid.std()


@pytest.mark.filterwarnings("ignore:The chosen lam")
@pytest.mark.parametrize("name", everything(None))
@pytest.mark.parametrize("lam", ["cv", "bic"])
def test_each_level_is_the_best_of_its_tuning_table(name, lam):
    result = everything(lam)[name]()
    best = result.tuning.reset_index().sort_values("score", kind="stable")
    levels = best.groupby(["equation", "fit"]).lam.first().groupby("equation").median()
    np.testing.assert_allclose(result.lam, levels[result.lam.index])


def test_tuning_is_that_of_the_lasso_alone():
    y, d, X = confounded()
    own = es.DoubleSelection(y, d, X).fit(lam={"treatment": "cv"}).tuning
    assert set(own.index) == {"d"}
    np.testing.assert_allclose(own[["lam", "score", "se"]], es.Lasso(d, X).fit(lam="cv").tuning)


def test_residuals_are_those_of_the_dummy_regression_in_the_rows_order():
    data = panel().set_axis([f"row{i}" for i in range(204)])
    data.loc["row3", "x1"] = np.nan
    roles = {"absorb": "unit + year", "cluster": "unit", "weights": "w", "always": "z"}
    result = es.DoubleSelection.from_formula(
        "y ~ d", data, controls=controls_of(data), **roles
    ).fit()
    terms, rest = " + ".join(["d", "z", "C(unit)", "C(year)", *result.selected]), data.dropna()
    pd.testing.assert_series_equal(
        result.resid, smf.wls(f"y ~ {terms}", rest, weights=rest.w).fit().resid
    )


def test_residuals_without_a_penalty():
    y, d, X = confounded(n=400, p=6)
    columns, Z = sm.add_constant(np.c_[d, X]), d + np.random.default_rng(1).standard_normal(400)
    ols = sm.OLS(y, columns).fit().resid
    np.testing.assert_allclose(es.PartiallingOut(y, d, X).fit(lam=0).resid, ols, atol=1e-8)
    np.testing.assert_allclose(es.DebiasedLasso(y, np.c_[d, X]).fit(lam=0).resid, ols, atol=1e-8)
    split = es.SampleSplit(y, d, X).fit(lam=0)
    expected = sm.OLS(y - split.params["d"] * d, sm.add_constant(X)).fit().resid
    np.testing.assert_allclose(split.resid, expected, atol=1e-8)
    two_stage = IV2SLS(y, sm.add_constant(X), d, Z).fit().resids
    np.testing.assert_allclose(
        es.LassoIV(y, d, Z, X).fit(select="none").resid, two_stage, atol=1e-8
    )
    logit = sm.Logit(y > 0, columns).fit(disp=0).resid_response
    result = es.DoubleSelection(y > 0, d, X, family="binomial").fit(lam=0)
    np.testing.assert_allclose(result.resid, logit, atol=1e-8)


def test_cross_fitted_residuals_are_out_of_fold():
    y, d, X = confounded(n=400, p=6)
    folds = PredefinedSplit(FOLDS)
    u, v = (z - cross_val_predict(LinearRegression(), X, z, cv=folds) for z in (y, d))
    result = es.CrossFit(y, d, X).fit(learners=LinearRegression(), folds=FOLDS, guard=False)
    np.testing.assert_allclose(result.resid, sm.OLS(u, v).fit().resid, atol=1e-8)
    assert result.lam.isna().all()
    assert "LinearRegression" in str(result.summary())


def test_an_average_effects_residuals_are_from_each_rows_own_arm():
    y, _d, X = confounded(n=400, p=6)
    treated, means = np.random.default_rng(1).random(400) < 0.4, np.empty((2, 400))
    for arm, k in np.ndindex(2, 4):
        train = (treated == arm) & (k != FOLDS)
        means[arm, k == FOLDS] = LinearRegression().fit(X[train], y[train]).predict(X[k == FOLDS])
    model = es.TreatmentEffect(y, treated, X)
    ate, att = (model.fit(lam=0, folds=FOLDS, estimand=each) for each in ("ATE", "ATT"))
    np.testing.assert_allclose(ate.resid, y - np.where(treated, means[1], means[0]), atol=1e-8)
    np.testing.assert_allclose(att.resid, y - means[0] - att.params["d"] * treated, atol=1e-8)


@pytest.mark.filterwarnings("ignore:Overlap is poor")
def test_a_penalty_is_never_changed_in_silence():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 200))
    d = rng.logistic(size=500) + 0.5 * X[:, 0] > 3
    model = es.TreatmentEffect(d + X[:, 0] + rng.standard_normal(500), d, X)
    text = " ".join(str(model.fit(lam=es.PlugIn(c=0.5), splits=1).summary()).split())
    assert "c=0.5" in text
    assert "its penalty was raised" in text
    assert "was raised" not in str(model.fit(lam=es.PlugIn(c=3), splits=1).summary())
    assert "c=0.75" in str(es.DebiasedLasso(X[:, 0], X[:, 1:9]).fit().summary())
