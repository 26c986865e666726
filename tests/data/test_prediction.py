"""Predictions for new rows mean what the fit meant, or are refused."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import econshrink as es
from tests.support import panel


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"age": rng.uniform(20, 70, 400), "pay": rng.lognormal(size=400)})
    people["job"] = rng.choice(list("abc"), 400)
    bend = (people.age - 45) ** 2 / 50 + people.pay * (people.age - 45) / 9
    return people.assign(y=bend + rng.standard_normal(400))


@pytest.mark.parametrize("options", [{}, {"degree": 3, "splines": 2, "missing": True}], ids=str)
@pytest.mark.parametrize("rows", [slice(1), slice(100, 200), slice(None)], ids=str)
def test_like_builds_the_same_columns_for_any_rows(people, options, rows):
    people.loc[::40, "pay"] = np.nan
    X = pickle.loads(pickle.dumps(es.expand(people, ["age", "pay", "job"], **options)))
    pd.testing.assert_frame_equal(es.expand(people[rows], like=X), X[rows])
    X.to_parquet(io.BytesIO())
    with pytest.raises(ValueError, match="`degree` differs"):
        es.expand(people, degree=5, like=X)
    with pytest.raises(es.DataError, match="unseen"):
        es.expand(people.assign(job="z"), like=X)


def test_like_keeps_the_origin_of_time():
    data = panel().set_index(["unit", "year"])
    X = es.expand(data, ["x1"], lags=1, means=True, trends=2)
    some = data.index.get_level_values("unit") < 3
    pd.testing.assert_frame_equal(es.expand(data[some], like=X), X[some])
    X, late = es.expand(data, ["x1"], initial=True, trends=1), data.index.get_level_values(1) > 2004
    pd.testing.assert_frame_equal(es.expand(data[late], like=X), X[late])


WAYS = {
    "as returned": lambda X: X,
    "without attrs": lambda X: pd.DataFrame(X.to_numpy(), X.index, list(X)),
    "in polars": pl.from_pandas,
    "in single precision": lambda X: pd.DataFrame(X.to_numpy("float32"), X.index, list(X)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("options", [{}, {"degree": 1}, {"interactions": 1}], ids=str)
def test_a_dictionary_that_was_centred_again_is_refused(people, way, options):
    names, young, hold = ["age", "pay", "job"], people.age < 35, WAYS[way]
    X = es.expand(people, names, **options)
    result = es.Lasso(people.y.to_numpy(), hold(X)).fit()
    expected = np.asarray(result.predict())[young]
    for new in X[young], es.expand(people[young], like=X):
        np.testing.assert_allclose(result.predict(hold(new)), expected, 1e-5, 1e-5)
    with pytest.raises(es.DataError, match=r"centred differently.*like=X"):
        result.predict(hold(es.expand(people[young], names, **options)))


@pytest.mark.parametrize("always", [None, "age"])
def test_so_it_is_through_a_formula(people, always):
    def joined(rows):
        return pd.concat([rows.y, es.expand(rows, ["age", "pay"])], axis=1)

    result = es.Lasso.from_formula("y ~ .", joined(people), always=always).fit()
    with pytest.raises(es.DataError, match="centred differently"):
        result.predict(joined(people[:300]))


def test_a_dictionary_without_centres_may_be_built_again(people):
    options = {"columns": ["age", "job"], "degree": 1, "interactions": 1}
    result = es.Lasso(people.y, es.expand(people, **options)).fit(lam=0.01)
    np.testing.assert_allclose(
        result.predict(es.expand(people[:50], **options)), result.predict()[:50]
    )


def test_levels_that_the_data_never_connect_are_refused():
    data = panel().assign(year=lambda f: f.year + 100 * (f.unit % 2))  # two separate panels
    result = es.Lasso.from_formula("y ~ x1", data, absorb="unit + year").fit()
    np.testing.assert_allclose(result.predict(data), result.predict())
    with pytest.raises(es.DataError, match="never connect the levels of 'unit', 'year'"):
        result.predict(data.assign(year=2003))


def test_nor_are_ages_that_a_cohort_and_a_year_rule_out():
    data = panel().assign(age=lambda f: f.year - f.unit)
    result = es.Lasso.from_formula("y ~ x1", data, absorb="unit + year + age").fit()
    kept = data.iloc[result.rows]
    np.testing.assert_allclose(result.predict(kept), result.predict(), atol=1e-8)
    with pytest.raises(es.DataError, match="never connect"):
        result.predict(kept[:5].assign(age=kept.age.iloc[-1]))


def test_a_singleton_is_not_called_unseen():
    data = panel()
    data.loc[0, "unit"] = 99
    with pytest.raises(
        es.DataError, match="'99' of 'unit' was dropped from the fit as a singleton"
    ):
        es.Lasso.from_formula("y ~ x1", data, absorb="unit").fit().predict(data)
