"""Formulas build the columns that formulaic would, and predict() builds them again."""

import warnings

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import econshrink as es
from tests.support import controls_of, panel


@pytest.fixture
def data():
    data = panel(p=5)
    return data.assign(region=np.array(["north", "south", "east"])[data.unit % 3])


@pytest.mark.parametrize(
    "terms",
    [
        "(x0 + x1 + x2)**2 - x0:x2",
        "region * x1 + C(year)",
        "poly(x0, 3) + bs(x1, df=4) + center(x2):x3",
        "x0 + region - 1",
        "C(year, contr.treatment(base=2003)) + I(x0 > 0)",
    ],
)
def test_columns_and_predictions_are_formulaics(data, terms):
    train, new = data[:150], data[150:]
    new = new[new.x1.between(train.x1.min(), train.x1.max())]
    matrix = formulaic.model_matrix(terms, train, ensure_full_rank="contr." in terms)
    coef = np.linalg.lstsq(matrix.to_numpy(float), train.y)[0]
    result = es.Lasso.from_formula(f"y ~ {terms}", train).fit(lam=0)
    assert set(result.params.index) == set(matrix.columns)
    if np.linalg.matrix_rank(matrix) == len(coef):  # not so with all levels and an intercept
        np.testing.assert_allclose(result.params[list(matrix.columns)], coef, rtol=1e-7)
    expected = matrix.model_spec.get_model_matrix(new).to_numpy(float) @ coef
    np.testing.assert_allclose(result.predict(new), expected, rtol=1e-7)
    np.testing.assert_allclose(result.predict(pl.from_pandas(new)), expected, rtol=1e-7)
    assert result.predict(new).index.equals(new.index)


def test_dot_is_every_column_without_another_role(data):
    roles = {"absorb": "year", "cluster": "unit", "weights": "w", "always": "np.exp(z)"}
    expected = [*controls_of(data), "region[east]", "region[north]", "region[south]"]
    for controls, names in (".", expected), (". - x0", expected[1:]):
        result = es.DoubleSelection.from_formula("y ~ d", data, controls=controls, **roles).fit()
        assert list(result.bootstrap(2).inclusion.index) == names


def test_a_formula_may_use_its_callers_functions(data):
    def double(x):
        return 2 * x

    power = 2  # noqa: F841
    result = es.Lasso.from_formula("y ~ double(x1) + I(x2**power)", data).fit(lam=0)
    ols = smf.ols("y ~ I(2 * x1) + I(x2**2)", data).fit()
    np.testing.assert_allclose(result.params, ols.params)


def test_a_missing_value_is_not_hidden_by_a_comparison_or_a_shift(data):
    data.loc[5, "x1"] = np.nan
    assert es.Lasso.from_formula("y ~ I(x1 > 0) + poly(x1, 2)", data).nobs == len(data) - 1
    assert es.Lasso.from_formula("y ~ I(x1.fillna(0))", data).nobs == len(data)
    lagged = es.Lasso.from_formula("y ~ x1 + lag(x2)", data).fit(lam=0)
    by_hand = es.Lasso.from_formula("y ~ x1 + before", data.assign(before=data.x2.shift())).fit(
        lam=0
    )
    np.testing.assert_allclose(lagged.params, by_hand.params)


@pytest.mark.parametrize("formula", ["y ~ x1 + region", "y ~ x1 * region", "y ~ x1 + C(region)"])
def test_predict_refuses_an_unseen_category(data, formula):
    result = es.Lasso.from_formula(formula, data).fit(lam=0.001)
    with pytest.raises(es.DataError, match=r"'region' has the category 'west'.*unseen"):
        result.predict(data.assign(region="west"))
    holed = result.predict(data.assign(region=data.region.mask(data.index == 0)))
    np.testing.assert_allclose(holed, result.predict().mask(data.index == 0))


def test_predict_adds_always_and_fixed_effects(data):
    roles = {"always": "z", "absorb": "unit + region:year", "weights": "w", "cluster": "unit"}
    result = es.Lasso.from_formula("y ~ x1 + x2", data, **roles).fit(lam=0)
    ols = smf.wls("y ~ x1 + x2 + z + C(unit) + C(region):C(year)", data, weights=data.w)
    new = data[::3].assign(x1=0.5, z=-1.0)
    with warnings.catch_warnings(action="ignore"):  # statsmodels may note the redundant dummies
        expected = ols.fit()
    np.testing.assert_allclose(result.predict(), expected.fittedvalues, atol=1e-8)
    np.testing.assert_allclose(result.predict(new), expected.predict(new), atol=1e-8)
    with pytest.raises(es.DataError, match="'unit' has the category '99'"):
        result.predict(new.assign(unit=99))


def test_predict_matches_frames_by_name_and_arrays_by_position(data):
    X = data[controls_of(data)]
    result = es.Lasso(data.y, X).fit()
    pd.testing.assert_series_equal(result.predict(X.iloc[:, ::-1]), result.predict())
    np.testing.assert_allclose(result.predict(X.to_numpy()), result.predict())
    with pytest.raises(es.DataError, match="has 2 columns"):
        result.predict(X.to_numpy()[:, :2])
    result = es.Lasso(
        data.y, X.to_numpy(), always=data.z.to_numpy(), absorb=data.unit.to_numpy()
    ).fit()
    again = result.predict(X.to_numpy(), always=data.z.to_numpy(), absorb=data.unit.to_numpy())
    np.testing.assert_allclose(again, result.predict())
    with pytest.raises(es.DataError, match="always="):
        result.predict(X.to_numpy())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y", "outcome ~ terms"),
        ("y ~ x1 | unit", "absorb"),
        ("y ~ x1 +* x2", "Cannot read"),
        ("y ~ poly(xx1, 2)", "'x1'"),
    ],
)
def test_bad_formulas_say_what_is_wrong(data, formula, message):
    with pytest.raises(es.DataError, match=message):
        es.Lasso.from_formula(formula, data)


def test_a_category_that_a_transform_leaves_missing_drops_its_row(data):
    term = "C(pd.cut(x1, [-1, 0, 2]))"
    result = es.Lasso.from_formula(f"y ~ x2 + {term}", data[data.x1.between(-1.1, 2.1)]).fit(lam=0)
    ols = smf.ols(f"y ~ x2 + {term}", data).fit()
    pd.testing.assert_series_equal(result.predict(), ols.fittedvalues)


@pytest.mark.parametrize(
    "term",
    [
        "I(x1 - x1.mean())",
        "I(x1 > x1.median())",
        "C(pd.qcut(x1, 4, labels=False))",
        "lag(x1 - x1.mean())",
        "I(x1.cumsum())",
    ],
)
def test_predict_refuses_terms_that_depend_on_other_rows(data, term):
    result = es.Lasso.from_formula(f"y ~ x2 + {term}", data).fit()
    with pytest.raises(es.DataError, match="depends on other rows"):
        result.predict(data[:3])


def test_terms_that_look_back_lose_only_their_first_row(data):
    assert es.Lasso.from_formula("y ~ I(x1.pct_change())", data).nobs == len(data) - 1
    data.loc[5, "x1"] = np.nan
    assert es.Lasso.from_formula("y ~ I(z.diff() * (x1 + 0))", data).nobs == len(data) - 2
    with pytest.raises(es.DataError, match="missing lag into False"):
        es.Lasso.from_formula("y ~ I(x2.shift() > 0)", data)

    def back(x):
        return x.shift()

    with pytest.raises(es.DataError, match="depends on other rows"):
        es.Lasso.from_formula("y ~ back(x2)", data)


def test_arithmetic_in_a_single_column_role_needs_spelling_out(data):
    for formula, weights in ("y - x2 ~ x1", None), ("y ~ x1", "w**2"), ("y ~ x1", "(w - 1)"):
        with pytest.raises(es.DataError, match=r"write I\("):
            es.Lasso.from_formula(formula, data, weights=weights)
    assert es.Lasso.from_formula("np.exp((y - x2) / 9) ~ x1", data, weights="I(w**2)").nobs == len(
        data
    )


def test_no_intercept_never_forces_a_category_to_zero(data):
    with pytest.raises(es.DataError, match="'region' would be forced"):
        es.Lasso.from_formula("y ~ x1 - 1", data, always="region")
    ours = es.Lasso.from_formula("y ~ x1 + region", data, intercept=False).fit(lam=0)
    ols = smf.ols("y ~ x1 + region - 1", data).fit()
    np.testing.assert_allclose(ours.params[ols.params.index], ols.params)


def test_comparisons_and_logic_mean_what_they_do_in_pandas(data):
    data = data.assign(v=np.float32([0.05, 0.1, 0.2])[data.unit % 3], flag=data.x0 > 0)
    ours = es.Lasso.from_formula("y ~ I(v > 0.1) + I(~flag & (year > 2003))", data).fit(lam=0)
    by_hand = es.Lasso(data.y, np.c_[data.v > 0.1, ~data.flag & (data.year > 2003)]).fit(lam=0)
    np.testing.assert_allclose(ours.params, by_hand.params)


def test_a_panels_identifiers_may_be_its_index(data):
    def fit(frame, **roles):
        return (
            es.DoubleSelection.from_formula("y ~ d", frame, controls="x1 + x2", **roles)
            .fit()
            .tvalues["d"]
        )

    indexed, expected = (
        data.set_index(["unit", "year"]),
        fit(data, absorb="unit + year", cluster="unit"),
    )
    assert fit(indexed, absorb="unit + year", cluster="unit") == pytest.approx(expected)
    assert fit(indexed, absorb=indexed.index, cluster="unit") == pytest.approx(expected)
    assert "L1.x1" in es.expand(indexed, ["x1"], unit="unit", time="year", lags=1)


def test_series_inside_a_mapping_or_list_keep_their_index(data):
    shuffled = data.sample(frac=1, random_state=0)
    for X, absorb in ({"x1": shuffled.x1}, None), (data.x1, [data.unit.to_numpy(), shuffled.year]):
        with pytest.raises(es.DataError, match="index"):
            es.Lasso(data.y, X, absorb=absorb)
