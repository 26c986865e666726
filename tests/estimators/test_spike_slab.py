"""Bayesian variable selection against BMS, a brute-force posterior and its own enumeration."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import betaln, softmax

import econshrink as es
from tests.support import cases, confounded, controls_of, dataset, panel

SLABS = [{"g": 20}, {"slab_variance": 0.3}]


@cases("bayes.json", lambda case: case["spec"]["method"] == "bma")
def test_bms(case):
    spec, expected, data = case["spec"], case["results"], dataset(case["data"])
    prior = {"uniform": 0.5, "binomial": 0.25, "beta-binomial": (1, 1)}
    result = es.SpikeSlab(data.y, data[spec["controls"]]).fit(
        g=spec["options"]["g"], inclusion_prior=prior[spec["options"]["model_prior"]]
    )
    pairs = {
        "inclusion_probability": "inclusion",
        "posterior_mean": "params",
        "posterior_sd": "bse",
    }
    for theirs, ours in pairs.items():
        values = pd.Series(expected[theirs])
        np.testing.assert_allclose(getattr(result, ours)[values.index], values, rtol=1e-10)
    assert result.params["Intercept"] == pytest.approx(expected["posterior_mean_intercept"], 1e-10)
    best, top = result.best_models(5), pd.DataFrame(expected["top_models"])
    assert list(map(list, best["columns"])) == list(top.selected)
    assert np.ptp(np.log(best.probability / top.probability)) < 1e-9  # BMS's are not normalized


def brute_force(y, X, prior, g=None, slab_variance=None):
    """Each model's probability, from the n by n covariance of y; and its coefficients' t law."""
    (n, p), y, scale = X.shape, y - y.mean(), X.std(axis=0)
    Z, scores, means, spreads = (X - X.mean(axis=0)) / scale, [], [], []
    subsets = np.array(list(product([False, True], repeat=p)))
    for chosen in subsets:
        A, k = Z[:, chosen], chosen.sum()
        slab = g * np.linalg.inv(A.T @ A) if g else slab_variance * np.eye(k)
        marginal = np.eye(n) + A @ slab @ A.T
        square = y @ np.linalg.solve(marginal, y)
        size = (
            betaln(prior[0] + k, prior[1] + p - k)
            if np.ndim(prior)
            else k * stats.logistic.ppf(prior)
        )
        scores.append(size - np.linalg.slogdet(marginal)[1] / 2 - (n - 1) / 2 * np.log(square))
        inverse, (mean, spread) = np.linalg.inv(A.T @ A + np.linalg.inv(slab)), np.zeros((2, p))
        mean[chosen], spread[chosen] = (
            inverse @ A.T @ y,
            np.sqrt(inverse.diagonal() * square / (n - 1)),
        )
        means.append(mean / scale)
        spreads.append(spread / scale)
    return softmax(scores), subsets, np.array(means), np.array(spreads)


@pytest.mark.parametrize("slab", SLABS)
@pytest.mark.parametrize("prior", [0.2, (2, 3)])
def test_enumeration_is_the_brute_force_posterior(slab, prior):
    y, _, X = confounded(n=30, p=7)
    result = es.SpikeSlab(y, X).fit(inclusion_prior=prior, **slab)
    mass, subsets, means, spreads = brute_force(y, X, prior, **slab)
    np.testing.assert_allclose(result.inclusion, mass @ subsets, rtol=1e-9)
    np.testing.assert_allclose(result.params[1:], mass @ means, rtol=1e-9)
    variance = mass @ (means**2 + spreads**2 * 29 / 27) - (mass @ means) ** 2
    np.testing.assert_allclose(result.bse[1:] ** 2, variance, rtol=1e-9)
    np.testing.assert_allclose(result.best_models(3).probability, np.sort(mass)[:-4:-1])
    np.testing.assert_allclose(result.predict(X), result.params.iloc[0] + X @ (mass @ means))
    for j, bounds in enumerate(result.conf_int(0.2).to_numpy()[1:]):
        for bound, level in zip(bounds, (0.1, 0.9), strict=True):
            t = (bound + np.array([[-1e-9], [1e-9]]) - means[:, j]) / (spreads[:, j] + 1e-300)
            below, up_to = stats.t.cdf(t, 29) @ mass
            assert below - 0.012 < level < up_to + 0.012  # four Monte Carlo errors
    assert (f"{np.log(4):.4f}" in str(result.summary())) == (prior == 0.2)


@pytest.mark.parametrize("slab", SLABS)
@pytest.mark.parametrize(("n", "p", "noise"), [(60, 19, 1), (12, 15, 1), (5000, 18, 1e-3)])
def test_the_sampler_agrees_with_enumeration(slab, n, p, noise):
    rng = np.random.default_rng(p)
    X = rng.standard_normal((n, p))
    X[:, 1] = X[:, 0] + 1e-3 * rng.standard_normal(n)  # single flips cannot pass between these
    X[:, 7] = X[:, 5] + X[:, 6]
    model = es.SpikeSlab(2 * X[:, 0] + X[:, 5] / 2 + noise * rng.standard_normal(n), X)
    exact, sampled = (model.fit(method=method, **slab) for method in ("enumerate", "gibbs"))
    gap = (sampled.inclusion - exact.inclusion).abs()
    assert (gap < 4.5 * sampled.diagnostics.mcse + 2e-4).all()
    assert gap.max() < 0.01
    assert ((sampled.params - exact.params).abs() < 0.05 * exact.bse).all()
    assert sampled.inclusion.equals(model.fit(method="gibbs", n_jobs=1, **slab).inclusion)


@pytest.mark.parametrize("p", [400, 5200])
def test_more_candidates_than_rows(p):
    y, _, X = confounded(n=150, p=p)
    result = es.SpikeSlab(y + X[:, 0] + X[:, 4], X).fit(**{"sweeps": 160} if p > 5000 else {})
    assert {"x1", "x2", "x5"} <= set(result.selected) <= {"x1", "x2", "x3", "x4", "x5"}
    assert result.plot().get_xlabel().startswith("Posterior inclusion")
    assert str(pickle.loads(pickle.dumps(result)).summary()) == str(result.summary())


@pytest.mark.parametrize("slab", SLABS)
def test_units_change_nothing_and_absorbing_is_using_dummies(slab):
    data = panel(p=8)
    X = data[controls_of(data)]
    first = es.SpikeSlab(data.y, X, absorb=data.year, always=data.z, weights=data.w).fit(**slab)
    changed = ((X + 1e4) * 10.0 ** np.arange(-8, 8, 2)).assign(one=1, copy=X.x0)
    second = es.SpikeSlab(
        1e6 * data.y,
        changed,
        always=data[["z", "year"]].astype({"year": "category"}),
        weights=data.w,
    ).fit(**slab)
    np.testing.assert_allclose(second.inclusion, [*first.inclusion, 0, 0], rtol=1e-6)
    assert second.params["z"] == pytest.approx(1e6 * first.params["z"])


def test_the_intercepts_spread_is_that_of_ols_when_the_model_is_sure():
    rng = np.random.default_rng(0)
    x = rng.normal(2, 1, 500)
    y = 3 * x + rng.standard_normal(500)
    result = es.SpikeSlab(y, x).fit(g=1e8)
    assert result.bse["Intercept"] == pytest.approx(stats.linregress(x, y).intercept_stderr, 0.03)


def test_refusals():
    y, _, X = confounded(p=40)
    with pytest.raises(ValueError, match="no `cluster`"):
        es.SpikeSlab(y, X, cluster=np.arange(200) // 5)
    for options, message in [
        ({"method": "enumerate"}, "too many"),
        ({"g": 1, "slab_variance": 1}, "not both"),
        ({"inclusion_prior": 1}, "inclusion_prior"),
    ]:
        with pytest.raises(ValueError, match=message):
            es.SpikeSlab(y, X).fit(**options)


@pytest.mark.parametrize("model", [es.SpikeSlabLasso, es.HierarchicalLasso])
def test_a_posterior_mode_is_a_local_maximum_under_its_stated_prior(model):
    y, _, X = confounded(n=120, p=60)
    result = model(y, X).fit(sigma=1.1)
    prior, Z = result.prior, (X - X.mean(axis=0)) / X.std(axis=0)
    t = result.params.to_numpy()[1:] * X.std(axis=0)
    assert prior.cdf(0.3) - prior.cdf(0.1) == pytest.approx(prior.expect(lambda x: 1, 0.1, 0.3))

    def loss(change):
        residual = y - y.mean() - Z @ (t + change)
        return residual @ residual / (2 * 1.1**2) - prior.logpdf(t + change).sum()

    for unit in np.eye(60)[:8]:
        best = optimize.minimize_scalar(lambda s, u=unit: loss(s * u), bounds=(-2e-3, 2e-3))
        assert abs(best.x) < 2e-5
    assert 0 < len(result.selected) < 8
    again = es.Lasso(y, X).fit(lam=result.lam, penalty_weights=result.loadings)
    np.testing.assert_allclose(again.params, result.params, atol=1e-9)
    boot = model(y, X).fit().bootstrap(2)
    rows = boot.indices(1)
    fresh = model(1e3 * y[rows], X[rows] / 10).fit()
    np.testing.assert_allclose(boot.draws.iloc[1, 1:], fresh.params[1:] / 1e4, atol=1e-7)
