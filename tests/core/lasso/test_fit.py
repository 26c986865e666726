"""The lasso and square-root lasso reach their optimum, under the penalties that theory gives."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.linalg import hadamard
from scipy.stats import norm

import econshrink as es
from econshrink.core.lasso import batch
from econshrink.engine.equations import UNCONVERGED
from tests.support import confounded, plain_plugin


def hard_design(kind, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "wide":
        X = rng.standard_normal((40, 150))
    elif kind == "polynomial":
        X = rng.uniform(20, 60, (120, 1)) ** np.arange(1, 9)
    elif kind == "collinear":
        X = np.c_[np.eye(6)[rng.integers(6, size=90)], rng.standard_normal((90, 8))]
        X = np.c_[X, X[:, 6] + X[:, 7]]
    else:
        X = (rng.standard_normal((80, 30)) + 3 * rng.standard_normal((80, 1))) * np.logspace(
            -6, 6, 30
        )
    Z = (X - X.mean(0)) / X.std(0)
    return Z[:, :4] @ [2, -1, 1, 0.5] + rng.standard_normal(len(X)) + 7, X


@pytest.mark.parametrize("kind", ["wide", "polynomial", "collinear", "correlated"])
@pytest.mark.parametrize("lam", [0.3, 0.03, 0.001])
@pytest.mark.parametrize("model", [es.Lasso, es.SqrtLasso])
def test_reaches_cvxpy_objective(model, kind, lam):
    y, X = hard_design(kind)
    n, p = X.shape
    f = np.random.default_rng(1).uniform(0.5, 2, p)
    f[1] = 0
    t, a = cp.Variable(p), cp.Variable()
    residual = y - a - (X - X.mean(0)) / X.std(0) @ t
    loss = cp.sum_squares(residual) / (2 * n) if model is es.Lasso else cp.norm(residual) / n**0.5
    objective = loss + lam * f @ cp.abs(t)
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    b = model(y, X).fit(lam=lam, penalty_weights=f).params.to_numpy()
    t.value, a.value = b[1:] * X.std(0), b[0] + X.mean(0) @ b[1:]
    assert objective.value <= best + 1e-6 * max(best, 1)


@pytest.mark.parametrize("seed", range(30))
def test_optimality_conditions_hold_on_every_column(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(8, 150), rng.integers(1, 400)
    X = rng.standard_normal((n, p)) + rng.uniform(0, 4) * rng.standard_normal((n, 1))
    X = (X > 1) * 1.0 if seed % 3 == 0 else X
    y, w = X[:, :3].sum(axis=1) + rng.standard_t(3, n), rng.uniform(0.2, 2, n)
    lam = 10 ** rng.uniform(-3.5, 0)
    b = es.Lasso(y, X, weights=w).fit(lam=lam).params.to_numpy()
    w = w / w.sum()
    gradient, s = X.T @ (w * (y - b[0] - X @ b[1:])), np.sqrt(w @ (X - w @ X) ** 2)
    assert (np.abs(gradient) <= lam * s * (1 + 1e-7) + 1e-11).all()
    active = b[1:] != 0
    np.testing.assert_allclose(gradient[active], (lam * s * np.sign(b[1:]))[active], rtol=1e-6)


def test_orthogonal_design_is_soft_thresholded():
    X = hadamard(64)[:, 1:20] * 1.0
    y = np.random.default_rng(0).standard_normal(64) + X[:, 0] - X[:, 1]
    ols = X.T @ y / 64
    expected = np.sign(ols) * np.maximum(np.abs(ols) - 0.1, 0)
    np.testing.assert_allclose(es.Lasso(y, X).fit(lam=0.1).params[1:], expected, atol=1e-13)


def test_a_column_that_barely_violates_is_found():
    """Screening runs in single precision, and must not decide a call this close."""
    y, _, X = confounded(n=3000)
    top = np.abs((X - X.mean(0)).T @ y / X.std(0)).max() / len(y)
    model = es.Lasso(y, X)
    assert len(model.fit(lam=top * (1 - 1e-8)).selected) == 1
    assert model.fit(lam=top * (1 + 1e-8)).selected == []


def test_no_penalty_is_ols_and_post_lasso_is_ols_on_the_selection():
    y, d, X = confounded()
    model = es.Lasso(y, X, always=d)
    ols = sm.OLS(y, sm.add_constant(np.c_[d, X])).fit()
    np.testing.assert_allclose(model.fit(lam=0).params, ols.params, rtol=1e-9)
    result = model.fit()
    chosen = np.flatnonzero(result.params[2:])
    ols = sm.OLS(y, sm.add_constant(np.c_[d, X[:, chosen]])).fit()
    np.testing.assert_allclose(result.post_params[result.params != 0], ols.params, rtol=1e-10)
    np.testing.assert_allclose(result.predict(post=True), ols.fittedvalues, rtol=1e-9)


@pytest.mark.parametrize("shape", [(100, 10), (100, 300)])
@pytest.mark.parametrize("lam", ["plugin", 0.05])
def test_square_root_lasso_survives_a_perfect_fit(shape, lam):
    X = np.random.default_rng(0).standard_normal(shape)
    y = 3 + 2 * X[:, 0] - X[:, 1]
    result = es.SqrtLasso(y, X).fit(lam=lam)
    np.testing.assert_allclose(result.params, np.r_[3, 2, -1, np.zeros(shape[1] - 2)], atol=1e-5)


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    def stalled(*arguments, fit=batch.fit_lassos):
        fits = fit(*arguments)
        fits.state["status"][:, -1] = UNCONVERGED
        return fits

    monkeypatch.setattr(batch, "fit_lassos", stalled)
    y, d, X = confounded()
    for model in es.Lasso(y, X), es.DoubleSelection(y, d, X):
        with pytest.raises(es.ConvergenceError, match="did not converge"):
            model.fit()


@pytest.mark.parametrize("seed", range(5))
def test_default_penalty_equals_a_plain_implementation(seed):
    y, _, X = confounded(seed, 150, 60)
    support, level, loadings = plain_plugin(y, X, lambda s: (s**2).sum(0), len(y))
    result = es.Lasso(y, X).fit()
    assert result.selected == [f"x{j + 1}" for j in support]
    assert result.lam == pytest.approx(level, rel=1e-12)
    np.testing.assert_allclose(result.loadings, loadings, rtol=1e-8)


RULES = [
    es.PlugIn(),
    es.PlugIn.stata(),
    es.PlugIn(level="brt"),
    es.PlugIn(level="simulated"),
    es.PlugIn(level="simulated", loadings="homoskedastic"),
    es.PlugIn(post=False, center=True),
]


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("model", [es.Lasso, es.SqrtLasso])
@pytest.mark.parametrize("intercept", [True, False])
def test_lam_and_loadings_reproduce_the_fit(model, rule, intercept):
    y, _, X = confounded()
    fitted = model(100 * y + 50, np.c_[X + 1, X[:, 1] + 1, np.ones(len(y))], intercept=intercept)
    first = fitted.fit(lam=rule)
    again = fitted.fit(lam=first.lam, penalty_weights=first.loadings)
    assert first.selected
    pd.testing.assert_series_equal(first.params, again.params, rtol=1e-7)


def test_homoskedastic_levels_follow_their_formulas():
    y, _, X = confounded()
    n, p = X.shape
    gaussian, brt = 1.1 * norm.isf(0.1 / np.log(n) / (2 * p)), np.sqrt(2 * np.log(p * n))
    for rule, level in (
        (es.PlugIn(loadings="homoskedastic"), gaussian),
        (es.PlugIn(level="brt"), brt),
    ):
        result = es.Lasso(y, X).fit(lam=rule)
        sigma = (y - result.predict(post=True)).std()
        assert result.lam == pytest.approx(sigma * level / n**0.5)
        assert (result.loadings == 1).all()
        assert es.SqrtLasso(y, X).fit(lam=rule).lam == pytest.approx(level / n**0.5)


@pytest.mark.parametrize("model", [es.Lasso, es.SqrtLasso])
def test_simulated_level_is_the_quantile_of_the_largest_score(model):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 40)) + 2 * rng.standard_normal((60, 1))
    y, noise = X[:, 0] + rng.standard_normal(60), rng.standard_normal((60, 100_000))
    largest = np.abs(((X - X.mean(0)) / X.std(0)).T @ noise).max(axis=0) / 60
    rule = es.PlugIn(level="simulated", loadings="homoskedastic", gamma=0.05, simulations=100_000)
    result = model(y, X).fit(lam=rule)
    if model is es.Lasso:
        largest *= (y - result.predict(post=True)).std()
    else:
        largest /= np.sqrt((noise**2).mean(axis=0))
    assert result.lam == pytest.approx(1.1 * np.quantile(largest, 0.95), rel=0.01)


def test_penalty_weights_by_name_free_and_bar_columns():
    y, _, X = confounded()
    result = es.Lasso(y, X).fit(penalty_weights={"x20": 0, "x2": np.inf})
    assert "x20" in result.selected
    assert "x2" not in result.selected
    with pytest.raises(ValueError, match="x200"):
        es.Lasso(y, X).fit(penalty_weights={"x200": 0})


@pytest.mark.parametrize("lam", [-1, np.nan, np.inf, "plug-in", True, None, [0.1]])
def test_bad_penalties_are_refused(lam):
    y, _, X = confounded()
    with pytest.raises(ValueError, match="lam"):
        es.Lasso(y, X).fit(lam=lam)


def test_penalized_coefficients_have_no_standard_errors():
    y, _, X = confounded()
    result = es.Lasso(y, X).fit()
    assert not hasattr(result, "pvalues")
    assert "post-OLS" in str(result.summary())
    with pytest.raises(ValueError, match="invalid"):
        result.bootstrap(20).conf_int()


@pytest.mark.parametrize("seed", range(12))
def test_the_plugin_does_not_run_away_among_very_many_candidates(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((100, 3000))
    y = 1.5 * X[:, 0] + X[:, 1] + rng.standard_normal(100)
    result = es.Lasso(y, X).fit()
    assert len(result.selected) < 8
    again = es.Lasso(y, X).fit(lam=result.lam, penalty_weights=result.loadings)
    assert again.selected == result.selected
    boot = result.bootstrap(2)
    rows = boot.indices(1)
    np.testing.assert_allclose(
        boot.draws.iloc[1], es.Lasso(y[rows], X[rows]).fit().params, atol=1e-8
    )


def test_a_large_selection_that_is_real_stands():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 400))
    y = X[:, :15] @ np.linspace(3, 1, 15) + 0.3 * rng.standard_normal(200)
    assert {f"x{j}" for j in range(1, 16)} <= set(es.Lasso(y, X).fit().selected)
