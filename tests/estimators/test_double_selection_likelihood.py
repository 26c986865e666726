"""Double selection for binary and count outcomes, against statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import econshrink as es
from benchmarks.designs import nonlinear

FAMILIES = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
pytestmark = pytest.mark.parametrize("family", FAMILIES)


def sample(family, seed=0, n=600):
    data = nonlinear(np.random.default_rng(seed), family, n, 20)[0]
    return 1.0 * data["y"], data["d"], pd.DataFrame(data["X"]).add_prefix("x")


def glm(family, y, d, X, **options):
    return sm.GLM(y, np.c_[d, np.ones(len(y)), X], FAMILIES[family], **options)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "CV0"])
def test_the_last_step_is_statsmodels_glm(family, kind):
    (y, d, X), rng = sample(family), np.random.default_rng(1)
    offset, cluster = rng.normal(0, 0.2, 600), rng.integers(40, size=600) if kind == "CV0" else None
    weights = None if kind == "nonrobust" else rng.uniform(0.5, 2, 600)
    roles = {"offset": offset, "cluster": cluster, "weights": weights, "always": X.pop("x9")}
    result = es.DoubleSelection(y, np.c_[d, X.pop("x5")], X, family=family, **roles)
    result, (_, _, X) = result.fit(cov_type=kind), sample(family)
    how = {"cov_type": kind}
    if kind == "CV0":
        how = {"cov_type": "cluster", "cov_kwds": {"groups": cluster, "use_correction": False}}
    other = glm(
        family, y, np.c_[d, X.x5], X[[*result.selected, "x9"]], offset=offset, var_weights=weights
    ).fit(tol=1e-13, **how)
    np.testing.assert_allclose(result.params, other.params[:2], rtol=1e-7)
    np.testing.assert_allclose(result.bse, other.bse[:2], rtol=1e-6)
    np.testing.assert_allclose(result.ratios().iloc[:, 1:], np.exp(result.conf_int()))


def test_the_treatments_lasso_is_weighted_by_the_outcomes_variance(family):
    y, d, X = sample(family)
    result = es.DoubleSelection(y, d, X, family=family).fit()
    first = glm(family, y, d, X[result.selection.index[result.selection.y]]).fit()
    lasso = es.Lasso(d, X, weights=first.family.variance(first.mu)).fit()
    assert list(result.selection.index[result.selection.d]) == lasso.selected
    assert result.lam["d"] == pytest.approx(lasso.lam)


@pytest.mark.parametrize("binary", [False, True])
def test_marginal_effects_and_their_infinitesimal_jackknife(family, binary):
    y, d, X = sample(family, n=150)
    d, w = 1.0 * (d > 0) if binary else d, np.random.default_rng(0).uniform(0.5, 2, 150)
    result = es.DoubleSelection(y, d, X, family=family, weights=w).fit(cov_type="HC0")

    def effect(weights):
        fit = glm(family, y, d, X[result.selected], var_weights=weights).fit(tol=1e-13)
        on, off = fit.model.exog.copy(), fit.model.exog.copy()
        on[:, 0], off[:, 0] = (1, 0) if binary else (d + 1e-4, d - 1e-4)
        change = (fit.predict(on) - fit.predict(off)) / (on - off)[:, 0]
        return np.average(change, weights=weights)

    base = effect(w)
    influence = [(effect(w * (1 + 1e-4 * row)) - base) / 1e-4 for row in np.eye(150)]
    ours = result.marginal_effects()
    assert ours.params["d"] == pytest.approx(base, rel=1e-6)
    assert ours.bse["d"] == pytest.approx(np.linalg.norm(influence), rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"guard": True}, {"lam": "bic", "keep": ["x7"]}])
def test_units_change_nothing_and_a_draw_is_a_fresh_fit(family, options):
    (y, d, X), scales = sample(family), 10 ** np.random.default_rng(0).uniform(-9, 9, 20)
    result = es.DoubleSelection(y, d, X, family=family).fit(**options)
    changed = es.DoubleSelection(
        y * (1 if family == "binomial" else 1e9), 1e6 * (d + 50), (X + 1e3) * scales, family=family
    )
    if family == "binomial" or "lam" not in options:  # a count's deviance has its units
        np.testing.assert_allclose(changed.fit(**options).tvalues, result.tvalues, rtol=1e-6)
    boot = pickle.loads(pickle.dumps(result)).bootstrap(2)
    rows = boot.indices(1)
    fresh = es.DoubleSelection(y[rows], d[rows], X.iloc[rows], family=family).fit(**options)
    assert boot.draws.d[1] == pytest.approx(fresh.params["d"], rel=1e-7)
    assert " ratio" in str(result.summary())


def test_separation_by_a_control_drops_its_rows_and_by_the_treatment_is_refused(family):
    y, d, X = sample(family)
    rare = (np.arange(600) < 60) & (y == 0)
    result = es.DoubleSelection(y, d, X.assign(rare=rare), family=family)
    result = result.fit(keep=["rare"], cov_type="HC0")
    others = [name for name in result.selected if name != "rare"]
    other = glm(family, y[~rare], d[~rare], X[others][~rare]).fit(cov_type="HC0", tol=1e-13)
    np.testing.assert_allclose(
        [result.params.d, result.bse.d], [other.params[0], other.bse[0]], 1e-6
    )
    assert f"predict {rare.sum()} outcomes perfectly" in str(result.summary())
    with pytest.raises(es.DataError, match=r"[Ss]eparation"):
        es.DoubleSelection(y, rare, X, family=family).fit()


def test_what_a_likelihood_cannot_do_is_refused(family):
    y, d, X = sample(family)
    model = es.DoubleSelection(y, d, X, family=family)
    with pytest.raises(es.DataError, match="outcome 'y' must be"):
        es.DoubleSelection(y - 1, d, X, family=family)
    with pytest.raises(ValueError, match="sqrt"):
        model.fit(selector="sqrt")


def test_an_arm_is_set_against_the_base_arm(family):
    y, d, X = sample(family)
    frame = X.assign(y=y, d=d, arm=pd.cut(d, [-9, -0.3, 0.3, 9], labels=list("abc")))
    result = es.DoubleSelection.from_formula(
        "y ~ arm", frame, controls=list(X), family=family
    ).fit()
    other = glm(family, y, pd.get_dummies(frame.arm, dtype=float)[["b", "c"]], X[result.selected])
    fit, means = other.fit(), []
    for arm in [0, 0], [1, 0], [0, 1]:
        means.append(fit.predict(np.c_[np.tile(arm, (600, 1)), other.exog[:, 2:]]).mean())
    ours = result.marginal_effects().params
    np.testing.assert_allclose(ours, np.array(means[1:]) - means[0], rtol=1e-6)


def test_a_level_of_always_without_events_is_dropped(family):
    (y, d, X), level = sample(family), pd.Series(np.arange(600) % 10, dtype="category")
    y, rest = y * (level != 0), level != 0
    result = es.DoubleSelection(y, d, X, family=family, always=level).fit()
    clean = es.DoubleSelection(y[rest], d[rest], X[rest], family=family, always=level[rest]).fit()
    assert result.tvalues.d == pytest.approx(clean.tvalues.d)
    assert "perfect prediction by `always`: 60" in str(result.summary())


def test_more_guarding_than_the_events_bear_enters_as_one_prediction(family):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 200))
    signal = X[:, :50].sum(axis=1) / 15
    d = signal + rng.standard_normal(500)
    y = 1.0 * (0.5 * d + signal + rng.logistic(size=500) > 1)
    result = es.DoubleSelection(y, d, X, family=family).fit(cov_type="HC0")
    assert result.unguarded.selected == []
    assert len(result.selected) > 50
    used = sm.add_constant(X[:, [int(name[1:]) - 1 for name in result.selected]])
    variance = FAMILIES[family].variance(glm(family, y, d, X[:, :0]).fit().predict())
    other = glm(family, y, d, sm.WLS(d, used, variance).fit().fittedvalues).fit(cov_type="HC0")
    found = result.params["d"], result.bse["d"], result.marginal_effects().params["d"]
    expected = other.params[0], other.bse[0], other.get_margeff().margeff[0]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_plugin_does_not_run_away_among_very_many_candidates(family):
    sizes = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((100, 3000))
        y = rng.poisson(np.exp(0.7 * X[:, 0]))
        y = y if family == "poisson" else y > 0
        sizes.append(len(es.Lasso(y, X, family=family).fit().selected))
    assert max(sizes) <= 5
