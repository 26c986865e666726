"""Every penalty reaches cvxpy's optimum, and matches glmnet and lassopack."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import econshrink as es
from tests.support import cases, confounded, dataset, panel

pytestmark = [
    pytest.mark.filterwarnings("ignore:Separation", "ignore:The chosen lam"),
    pytest.mark.filterwarnings("ignore:Solution may be inaccurate"),
]


def problem(kind, family):
    rng = np.random.default_rng(3)
    n, p = {"wide": (40, 450), "scaled": (90, 24), "correlated": (120, 30)}[kind]
    X = rng.standard_normal((n, p)) + {"correlated": 4}.get(kind, 0.3) * rng.standard_normal((n, 1))
    eta = (X[:, :6] / X.std(0)[:6]) @ [0.6, 0.6, 0.6, -0.5, 0, 0.3] / (1 + (kind == "correlated"))
    draw = {
        "gaussian": lambda: 30 * (eta + rng.standard_normal(n)),
        "binomial": lambda: 1.0 * (eta > rng.logistic(size=n)),
        "poisson": lambda: rng.poisson(np.exp(eta / 2 + 1)),
    }
    return draw[family](), X * (np.logspace(-4, 4, p) if kind == "scaled" else 1), rng


def gap(name, kind, family, share):
    """How far our objective is above cvxpy's, with weights, `always`, a prior and an offset."""
    y, X, rng = problem(kind, family)
    (n, p), gaussian = X.shape, family == "gaussian"
    w, z, offset = (
        rng.uniform(0.5, 2, n),
        rng.standard_normal(n),
        0 if gaussian else rng.uniform(-0.3, 0.3, n),
    )
    w, U = w / w.sum(), np.c_[np.ones(n), z]

    def net(values):
        return values - U @ np.linalg.solve(U.T * w @ U, U.T * w @ values)

    s, s_y = np.sqrt(w @ net(X) ** 2), np.sqrt(w @ net(y) ** 2) if gaussian else 1
    f, groups = np.r_[0, rng.uniform(0.5, 2, p - 1)], rng.permutation(p) // 3
    prior = (
        np.full(p, 0.01 * s_y / s.max()) if name == "fused" else (np.arange(p) == 2) * 0.2 * s_y / s
    )
    lam = share * np.sqrt(w @ net(y) ** 2) / (s_y if name in ("ridge", "sqrt") else 1)
    roles = {"weights": w, "always": z} | ({} if gaussian else {"family": family, "offset": offset})
    t, a, options = cp.Variable(p), cp.Variable(2), {"penalty_weights": f}
    if name in ("group", "sparse group"):
        mix, weights = 0.3 * (name == "sparse group"), dict(enumerate(f[: p // 3]))
        norms = sum(weight * 3**0.5 * cp.norm(t[groups == g]) for g, weight in weights.items())
        model, penalty = (
            es.GroupLasso(y, X, groups=groups, **roles),
            (1 - mix) * norms + mix * cp.norm1(t),
        )
        options = {"penalty_weights": weights, "l1_ratio": mix}
    elif name == "fused":
        options["lam_fused"] = lam * np.median(s)
        model, penalty = (
            es.FusedLasso(y, X, **roles),
            f @ cp.abs(t) + np.median(s) * cp.norm1(cp.diff(t / s)),
        )
    elif name == "net":
        options["l1_ratio"] = 0.4
        model, penalty = es.ElasticNet(y, X, **roles), f @ (0.4 * cp.abs(t) + 0.3 * t**2 / s_y)
    else:
        model = {"ridge": es.Ridge, "lasso": es.Lasso, "sqrt": es.SqrtLasso}[name](y, X, **roles)
        penalty = f @ t**2 / 2 if name == "ridge" else f @ cp.abs(t)
    eta = U @ a + X / s @ t + X @ prior + offset
    if gaussian:
        errors = cp.multiply(np.sqrt(w), y - eta)
        loss = cp.norm(errors) if name == "sqrt" else cp.sum_squares(errors) / 2
    else:
        loss = w @ ((cp.logistic if family == "binomial" else cp.exp)(eta) - cp.multiply(y, eta))
    objective = loss + lam * penalty
    best, gaps = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL), []
    path = model.path(lam * np.geomspace(10, 1, 12), prior_mean=prior, **options)
    for b in model.fit(lam=lam, prior_mean=prior, **options).params, path.params.iloc[-1]:
        a.value, t.value = b.to_numpy()[:2], (b.to_numpy()[2:] - prior) * s
        gaps.append((objective.value - best) / max(abs(best), 1))
    return max(gaps)


@pytest.mark.parametrize("share", [0.1, 0.003])
@pytest.mark.parametrize("kind", ["wide", "scaled", "correlated"])
@pytest.mark.parametrize(
    ("name", "family"),
    [("sqrt", "gaussian"), ("fused", "gaussian")]
    + [
        (n, f)
        for n in ("lasso", "ridge", "net", "group", "sparse group")
        for f in ("gaussian", "binomial", "poisson")
    ],
)
def test_reaches_cvxpy_objective(name, family, kind, share):
    assert gap(name, kind, family, share) < 1e-7


@cases("glmnet.json", lambda case: True)
def test_glmnet(case):
    spec, expected, data = case["spec"], case["results"]["path"], dataset(case["data"])
    options, X, y = spec["options"], data[spec["controls"]], data[spec["outcome"]]
    f = np.array(options.get("penalty_factor", np.ones(X.shape[1])), float)
    f = f / f.mean() / (1 if options["standardize"] else X.std(ddof=0).to_numpy())
    weights = data[options["weights"]] if "weights" in options else None
    model = es.ElasticNet(
        y, X, family=options["family"], intercept=options["intercept"], weights=weights
    )
    path = model.path(
        [step["lambda"] for step in expected], l1_ratio=options["alpha"], penalty_weights=f
    )
    unit = y.std() if options["family"] == "gaussian" else 1
    for step, (_, ours), rsquared in zip(
        expected, path.params.iterrows(), path.rsquared, strict=True
    ):
        assert list(X.columns[ours[X.columns] != 0]) == step["selected"]
        assert (
            (ours - pd.Series(step["coefficients"]))[X.columns] * X.std()
        ).abs().max() < 1e-4 * unit
        assert rsquared == pytest.approx(step["dev_ratio"], abs=1e-4)


@cases("stata.json", lambda c: c["spec"]["method"] == "lasso2" and "lambda" in c["spec"]["options"])
def test_stata_lasso2(case):
    spec, expected = case["spec"], case["results"]
    data, options = (
        dataset(case["data"])[[spec["outcome"], *spec["controls"]]].dropna(),
        spec["options"],
    )
    y, X = data[spec["outcome"]], data[spec["controls"]]
    lam, mix = options["lambda"] / (2 * len(y)), options["alpha"]
    if options["sqrt"]:
        result = es.SqrtLasso(y, X).fit(lam=2 * lam)
    elif options.get("adaptive"):
        result = es.AdaptiveLasso(y, X).fit(lam=lam)
    else:  # lasso2 does not divide the ridge part by the outcome's spread
        total = mix + (1 - mix) * y.std(ddof=0)
        result = es.ElasticNet(y, X).fit(lam=lam * total, l1_ratio=mix / total)
    assert result.selected == expected["selected"]
    for ours, theirs in (
        (result.params, expected["lasso"]),
        (result.post_params, expected["post_ols"]),
    ):
        theirs = pd.Series(theirs).rename({"_cons": "Intercept"})
        np.testing.assert_allclose(ours[theirs.index], theirs, rtol=1e-5, atol=1e-6)  # as logged


@cases("stata.json", lambda case: "knots" in case["results"])
def test_stata_path_and_information_criteria(case):
    data = dataset(case["data"])
    model = es.Lasso(data[case["spec"]["outcome"]], data[case["spec"]["controls"]])
    path = model.path()
    for knot in case["results"]["knots"]:
        row = path.statistics.iloc[knot["lambda_id"] - 1]
        assert (2 * len(data) * row.name, row.selected) == pytest.approx(
            (knot["lambda"], knot["n_selected"]), abs=1e-5
        )
        assert row.rsquared == pytest.approx(knot["r2"], abs=1e-4)
        for name in "aic", "aicc", "bic", "ebic":
            assert row[name] == pytest.approx(knot[name], abs=1e-5)
    for name, step in case["python_check"]["minimising_lambda_id"].items():
        assert model.fit(lam=name).lam == path.lams[step - 1]


@pytest.mark.parametrize(
    ("model", "options"),
    [(es.Ridge, {}), (es.ElasticNet, {}), (es.GroupLasso, {}), (es.FusedLasso, {"lam_fused": 0.1})],
)
def test_degrees_of_freedom_are_the_trace_of_the_fits_derivative(model, options):
    y, _, X = confounded(n=40, p=12)
    groups = {"groups": np.arange(12) // 3} if model is es.GroupLasso else {}

    def fit(y):  # the elastic net's ridge part is held fixed as the outcome's spread moves
        total = 0.5 + 0.5 * y.std()
        own = (
            {"lam": 0.1 * total, "l1_ratio": 0.5 / total}
            if model is es.ElasticNet
            else {"lam": 0.1}
        )
        return model(y, X, **groups).fit(**own, **options)

    result = fit(y)
    slopes = [
        (fit(y + 1e-4 * step).predict() - result.predict()) @ step / 1e-4 for step in np.eye(40)
    ]
    assert result.df == pytest.approx(sum(slopes), abs=1e-2)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("kind", ["wide", "correlated"])
@pytest.mark.parametrize("mix", [None, 0, 0.5])
def test_the_default_path_starts_where_the_first_column_enters(family, kind, mix):
    y, X, _ = problem(kind, family)
    groups, options = np.arange(X.shape[1]) // 3, {} if mix is None else {"l1_ratio": mix}
    model = (
        es.Lasso(y, X, family=family)
        if mix is None
        else es.GroupLasso(y, X, groups=groups, family=family)
    )
    path = model.path(**options)
    assert (
        path.statistics.selected.iloc[0]
        == 0
        < len(model.fit(lam=path.lams[0] * 0.999, **options).selected)
    )
    assert path.entry.is_monotonic_decreasing
    assert path.rsquared.iloc[0] == pytest.approx(0, abs=1e-9)
    assert str(path.entry.index[0]) in str(path.summary())


def test_a_categoricals_dummies_enter_together():
    data = panel()
    path = es.GroupLasso.from_formula("y ~ x1 + C(year) + x2", data).path()
    assert set((path.params.filter(like="year") != 0).sum(axis=1)) == {0, 8}
    result = es.GroupLasso.from_formula("y ~ x1 + C(year) + x2", data).fit(
        lam=0.1, penalty_weights={"C(year)": 9}
    )
    assert result.loadings.to_dict() == {"x1": 1, "C(year)": 9, "x2": 1}


def test_adaptive_lasso_finds_the_support_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 500))
    assert es.AdaptiveLasso(X[:, :3].sum(axis=1) + rng.normal(0, 0.5, 150), X).fit(
        lam="ebic"
    ).selected == ["x1", "x2", "x3"]


@pytest.mark.parametrize(
    "model", [es.Lasso, es.SqrtLasso, es.Ridge, es.ElasticNet, es.AdaptiveLasso, es.GroupLasso]
)
def test_a_heavy_penalty_returns_the_prior_mean(model):
    y, _, X = confounded()
    result = model(y, X).fit(lam=1e12, prior_mean={"x2": 1.0})
    np.testing.assert_allclose(
        result.params, np.r_[np.mean(y - X[:, 1]), 0, 1, np.zeros(28)], atol=1e-9
    )
    assert result.bootstrap(3).draws["x2"].tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("model", [es.Lasso, es.SqrtLasso, es.Ridge, es.ElasticNet])
def test_the_fit_is_the_posterior_mode_under_its_prior(model):
    y, _, X = confounded(p=6)
    result = model(9 * y, X).fit(lam=0.2)
    variance = np.sum((9 * y - result.predict()) ** 2) / (200 - result.df)

    def posterior(b):
        rss = np.sum((9 * y - b[0] - X @ b[1:]) ** 2)
        return -rss / (2 * variance) + result.prior.logpdf(b[1:] * X.std(0)).sum()

    b = result.params.to_numpy()
    assert all(posterior(b + step) < posterior(b) for step in 1e-4 * np.r_[np.eye(7), -np.eye(7)])
    assert result.prior.expect(lambda t: 1) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_likelihood_plugin_refit_and_predictions(family):
    rng = np.random.default_rng(0)
    X, offset = rng.standard_normal((800, 60)), rng.uniform(-1, 1, 800)
    glm = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    mean = glm.link.inverse(X[:, 0] - 0.8 * X[:, 1] + offset)
    y = rng.binomial(1, mean) if family == "binomial" else rng.poisson(mean)
    model = es.Lasso(y, X, family=family, offset=offset)
    result = model.fit()
    assert result.selected == ["x1", "x2"]
    mle = sm.GLM(y, sm.add_constant(X[:, :2]), glm, offset=offset).fit()
    np.testing.assert_allclose(result.post_params[:3], mle.params, rtol=1e-6)
    scores = (X - X.mean(0)) / X.std(0) * mle.resid_response[:, None]
    np.testing.assert_allclose(result.loadings, np.sqrt((scores**2).mean(axis=0)), rtol=1e-6)
    for predicted in result.predict(post=True), result.predict(X, offset=offset, post=True):
        np.testing.assert_allclose(predicted, mle.fittedvalues, rtol=1e-6)
    boot = result.bootstrap(3)
    i = boot.indices(2)
    fresh = es.Lasso(y[i], X[i], family=family, offset=offset[i]).fit()
    np.testing.assert_allclose(boot.draws.iloc[2], fresh.params, atol=1e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_gives_a_message_not_a_huge_coefficient(family):
    y, _, X = confounded(p=6)
    flag = X[:, 5] > 0.5
    y = (y > 0) * ~flag
    for model, options in (
        (es.Lasso(y, X, always=flag, family=family), {}),
        (es.Ridge(y, np.c_[X, flag], family=family), {"lam": 0}),
    ):
        with pytest.raises(es.DataError, match="Separation"):
            model.fit(**options)
    with pytest.warns(es.EconshrinkWarning, match="Separation"):
        result = es.Lasso(y, np.c_[X, flag], family=family).fit(lam=0.01)
    assert result.post_params.isna().all()
    assert "Separation" in str(result.summary())


def test_options_without_a_meaning_are_refused():
    y, _, X = confounded(p=6)
    refusals = {
        "no plug-in": lambda: es.Ridge(y, X).fit(lam="plugin"),
        "must be 0 or 1": lambda: es.Lasso(y, X, family="binomial"),
        "zero or more": lambda: es.Lasso(y, X, family="poisson"),
        "family of SqrtLasso": lambda: es.SqrtLasso(y > 0, X, family="binomial"),
        "`offset` is for a likelihood": lambda: es.Lasso(y, X, offset=y),
        "l1_ratio": lambda: es.ElasticNet(y, X).fit(l1_ratio=1.5),
        "same for all columns": lambda: es.FusedLasso(y, X).fit(prior_mean={"x1": 1}),
        "label for each of 6": lambda: es.GroupLasso(y, X, groups=[1, 2]),
        "is for Ridge": lambda: es.Lasso(y, X).fit(lam="loo"),
    }
    for message, call in refusals.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_copy_in_another_group_is_kept():
    y, _, X = confounded(p=6)
    groups, X = np.array(list("aaaaaab")), np.c_[X, X[:, 1]]
    first = es.GroupLasso(y, X, groups=groups).fit(lam=0.4)
    again = es.GroupLasso(y, X[:, ::-1], groups=groups[::-1]).fit(lam=0.4)
    np.testing.assert_allclose(first.params[1:], again.params[:0:-1], atol=1e-7)
    assert "x7" in first.selected
    assert not first.dropped


def test_the_fused_path_defaults_to_the_cross_validated_fusion():
    y, _, X = confounded(p=8)
    model = es.FusedLasso(y, X)
    result, path = model.fit(), model.path()
    assert path.settings == {"lam_fused": result.lam_fused}
    np.testing.assert_allclose(
        path.params.iloc[np.abs(path.lams - result.lam).argmin()], result.params, atol=1e-8
    )
