"""Double selection against statsmodels, a plain implementation, and a known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import econshrink as es
from benchmarks import baseline, designs
from tests.support import confounded


def chosen(result):
    return [int(name[1:]) - 1 for name in result.selected]


@pytest.mark.parametrize("name", [*designs.HARD, "quadratic decay", "no confounding"])
def test_equals_the_scikit_learn_baseline(name):
    for seed in range(5):
        data = (designs.SPARSE | designs.HARD)[name](np.random.default_rng(seed))
        effect, union = baseline.double_selection(**data)
        result = es.DoubleSelection(**data).fit(guard=False)
        assert chosen(result) == list(union)
        assert result.params["d"] == pytest.approx(effect, rel=1e-9)


@pytest.mark.parametrize("cov_type", [None, "HC0", "HC1", "nonrobust"])
@pytest.mark.parametrize("selector", ["lasso", "sqrt"])
def test_inference_is_that_of_ols_on_the_union(cov_type, selector):
    y, d, X = confounded()
    rng = np.random.default_rng(1)
    D, always = np.c_[d, X[:, 9] + rng.standard_normal(200)], rng.standard_normal((200, 2))
    w = rng.uniform(0.5, 2, 200)
    result = es.DoubleSelection(y, D, X, always=always, weights=w).fit(
        cov_type=cov_type, selector=selector
    )
    assert result.selection.index[result.selection["d2"]].tolist() == ["x10"]
    frame = pd.DataFrame(np.c_[D, always, X[:, chosen(result)], np.ones(200)]).add_prefix("d")
    frame = frame.rename(columns=lambda name: f"d{int(name[1:]) + 1}")
    ols = sm.WLS(y, frame, w).fit(cov_type=cov_type or "HC3", use_t=True)
    for name in "params", "bse", "tvalues", "pvalues":
        np.testing.assert_allclose(getattr(result, name), getattr(ols, name)[:2], rtol=1e-8)
    np.testing.assert_allclose(result.conf_int(0.1), ols.conf_int(0.1)[:2], rtol=1e-8)
    np.testing.assert_allclose(result.cov_params(), ols.cov_params().iloc[:2, :2], rtol=1e-8)
    for test in "d1 = 0.5", "d1 - 2 * d2 = 0.1, d2":
        np.testing.assert_allclose(result.t_test(test).pvalue, ols.t_test(test).pvalue, rtol=1e-7)
        assert result.wald_test(test).pvalue == pytest.approx(ols.f_test(test).pvalue, rel=1e-7)


def test_without_an_intercept():
    y, d, X = confounded()
    result = es.DoubleSelection(y + 1, d, X + 0.3, intercept=False).fit()
    ols = sm.OLS(y + 1, np.c_[d, X[:, chosen(result)] + 0.3]).fit(cov_type="HC3")
    np.testing.assert_allclose([result.params["d"], result.bse["d"]], [ols.params[0], ols.bse[0]])


def test_a_row_of_leverage_one_counts_as_absent():
    y, d, X = confounded()
    result = es.DoubleSelection(y, d, X, always=np.arange(200) == 7).fit()
    keep = np.arange(200) != 7
    ols = sm.OLS(y[keep], sm.add_constant(np.c_[d, X[:, chosen(result)]][keep])).fit(cov_type="HC3")
    assert result.bse["d"] == pytest.approx(ols.bse[1], rel=1e-8)


def test_one_treated_row_or_cluster_is_never_significant():
    y, _, X = confounded()
    for d, cluster in (np.arange(200) == 0, None), (np.arange(200) < 10, np.arange(200) // 10):
        result = es.DoubleSelection(y + 50 * d, d, X, cluster=cluster).fit()
        assert abs(result.tvalues["d"]) < 1.1
        assert "A single" in str(result.summary())


def test_an_empty_selection_is_a_normal_result():
    y, d, *X = np.random.default_rng(0).standard_normal((12, 300))
    result = es.DoubleSelection(y, d, np.transpose(X)).fit(guard=False)
    assert result.selected == []
    assert result.selection.shape == (0, 2)
    assert result.params["d"] == pytest.approx(np.polyfit(d, y, 1)[0])
    assert "No control was selected" in str(result.summary())


def test_each_equation_may_have_its_own_rule():
    y, d, X = confounded()
    model = es.DoubleSelection(y, d, X)
    result = model.fit(lam={"outcome": 100, "treatment": es.PlugIn.stata()}, guard=False)
    assert result.selected == es.Lasso(d, X).fit(lam=es.PlugIn.stata()).selected
    assert result.lam["y"] == pytest.approx(100)
    with pytest.raises(ValueError, match="outcom"):
        model.fit(lam={"outcom": 1})


def test_intervals_cover_on_a_sparse_design():
    rng, design, covered = np.random.default_rng(0), designs.SPARSE["quadratic decay"], 0
    for _ in range(500):
        low, high = es.DoubleSelection(**design(rng)).fit().conf_int().iloc[0]
        covered += low < designs.EFFECT < high
    assert 0.92 <= covered / 500 <= 0.98


def test_refusals_name_their_cause():
    y, d, X = confounded()
    refusals = {
        "treatment 'd' is constant": (y, np.full(200, 0.1), X, {}),
        r"treatment 'd' is reproduced by the selected controls \('x1', 'x2'\)": (
            y,
            X[:, 0] - X[:, 1],
            X,
            {},
        ),
        "treatment 'd' is absorbed": (y, np.arange(200) // 20, X, {"absorb": np.arange(200) // 10}),
        "'x31' is a copy of the treatment": (y, d, np.c_[X, 3 - d / 7], {}),
        "treatment 'd' is a copy of 'w2'": (y, d, X, {"always": np.c_[X[:, 9] ** 2, 2 * d]}),
        "'d3' is reproduced by": (y, np.c_[d, d**2, d + d**2], X, {}),
        "No degrees of freedom": (y[:6], d[:6], X[:6, :2], {"always": X[:6, 2:6]}),
    }
    for message, (*arrays, roles) in refusals.items():
        with pytest.raises(es.DataError, match=message):
            es.DoubleSelection(*arrays, **roles).fit()


def test_a_raw_cubic_in_the_year_is_controlled_for_in_full():
    rng, year = np.random.default_rng(1), np.tile(np.arange(2000.0, 2010), 30)
    t = year - 2004.5
    d = 0.05 * t**3 + rng.standard_normal(300)
    y = d + 0.1 * t**3 + rng.standard_normal(300)
    result = es.DoubleSelection(y, d, year[:, None] ** [1, 2, 3]).fit(keep=["x1", "x2", "x3"])
    ols = sm.OLS(y, np.c_[d, t[:, None] ** [0, 1, 2, 3]]).fit(cov_type="HC3")
    np.testing.assert_allclose(
        [result.params["d"], result.bse["d"]], [ols.params[0], ols.bse[0]], rtol=1e-6
    )


def test_single_precision_noise_does_not_identify_an_absorbed_treatment():
    y, _, X = confounded()
    unit, year = np.divmod(np.arange(200), 10)
    d = np.float32(np.log(1e6 * (unit + 100)) - np.log(year + 100))
    with pytest.raises(es.DataError, match="absorbed"):
        es.DoubleSelection(y, d, X, absorb=[unit, year])


def test_keeping_a_duplicate_keeps_its_original():
    y, d, X = confounded(p=10)
    result = es.DoubleSelection(y, d, np.c_[X, 2 * X[:, 9]]).fit(keep=["x11"])
    assert result.selected == es.DoubleSelection(y, d, X).fit(keep=["x10"]).selected


def adopting(dates):
    unit, year = np.divmod(np.arange(600), 10)
    noise = np.random.default_rng(0).standard_normal(600)
    data = pd.DataFrame({"unit": unit, "year": year, "d": 1 * (year >= np.resize(dates, 60)[unit])})
    return data.assign(y=noise).sample(frac=0.9, random_state=0)


@pytest.mark.parametrize("roles", [{"absorb": "unit + year"}, {"always": "C(unit) + C(year)"}])
def test_negative_weights_under_staggered_adoption_are_counted(roles):
    data = adopting([1, 4, 8])
    left = sm.OLS(
        data.d, pd.get_dummies(data[["unit", "year"]].astype(str), dtype=float).iloc[:, 1:]
    )
    count = (left.fit().resid[data.d == 1] < -1e-9).sum()
    with pytest.warns(es.EconshrinkWarning, match=f"{count} of {data.d.sum()} .*EventStudy"):
        result = es.DoubleSelection.from_formula("y ~ d", data, controls=[], **roles).fit()
    assert "negative weight" in result.cautions[0]


@pytest.mark.parametrize("dates", [[5, 99], [4, 6, 99, 99, 99]])
def test_one_date_or_positive_weights_give_no_such_caution(dates):
    trends = "C(unit):year" if len(dates) == 2 else None
    roles = {"absorb": "unit + year", "always": trends, "controls": []}
    result = es.DoubleSelection.from_formula("y ~ d", adopting(dates), **roles).fit()
    assert not any("negative" in caution for caution in result.cautions)
