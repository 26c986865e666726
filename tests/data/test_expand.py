"""es.expand builds the dictionary that one would by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import econshrink as es
from benchmarks import designs
from tests.support import panel


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    columns = {"age": rng.integers(20, 120, 50).astype("int8"), "pay": rng.lognormal(size=50)}
    columns |= {"union": rng.random(50) < 0.5, "job": rng.choice(["a", "b", "c"], 50)}
    return pd.DataFrame(columns, index=np.arange(50) // 2)


def test_numbers_are_centred_before_multiplying(people):
    out = es.expand(people, degree=3, interactions=3, splines=1)
    age, pay = people.age - people.age.mean(), people.pay - people.pay.mean()
    knot = people.age.quantile(0.5, interpolation="lower")
    expected = {
        "age": people.age,
        "age^3": age**3,
        "age:pay:union": age * pay * people.union,
        "pay:job[c]": pay * (people.job == "c"),
        f"(age-{knot})+": (people.age - knot).clip(lower=0),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(out[name], values)
    assert out.index.equals(people.index)
    assert not {"union^2", "job[b]:job[c]"} & set(out)
    from_polars = es.expand(pl.from_pandas(people), degree=3, interactions=3, splines=1)
    np.testing.assert_allclose(from_polars, out)


def test_what_is_dropped_is_reported(people):
    out = es.expand(people.assign(one=3.0, months=people.age * 12.0), ["age", "one", "months"])
    assert list(out) == ["age", "age^2"]
    assert out.attrs["dropped"]["one"] == "constant"
    assert out.attrs["dropped"]["age:months"] == "duplicate of 'age^2'"


def test_missing_values_stay_missing_or_get_indicators(people):
    people = people.reset_index(drop=True)
    people.loc[:2, "pay"], people.loc[5, "job"] = np.nan, None
    before = people.copy()
    assert es.expand(people)["age:pay"].isna().sum() == 3
    filled = es.expand(people, missing=True)
    assert filled.notna().all(axis=None)
    assert filled[["pay_missing", "job_missing"]].sum().tolist() == [3, 1]
    assert filled.pay[0] == pytest.approx(people.pay.mean())
    pd.testing.assert_frame_equal(people, before)


def test_panel_terms_respect_gaps_and_any_row_order():
    data = panel()
    out = es.expand(
        data, ["x1"], unit="unit", time="year", lags=2, initial=True, means=True, trends=2
    )
    later = data[["unit", "year", "x1"]].assign(year=data.year + 2)
    np.testing.assert_allclose(out["L2.x1"], data[["unit", "year"]].merge(later, how="left").x1)
    by_unit = data.sort_values("year").groupby("unit").x1
    np.testing.assert_allclose(out.x1_initial, by_unit.transform("first").sort_index())
    mean = by_unit.transform("mean").sort_index()
    np.testing.assert_allclose(
        out["x1_mean:t^2"], (mean - mean.mean()) * (data.year - data.year.mean()) ** 2
    )


def test_the_lasso_finds_a_u_shape_once_it_is_centred():
    data = designs.raw_polynomial(np.random.default_rng(0), 2000, 2)
    result = es.DoubleSelection(data["y"], data["d"], es.expand({"age": data["X"][:, 0]})).fit()
    assert "age^2" in result.selected
    assert abs(result.params["d"] - designs.EFFECT) < 3 * result.bse["d"]


def test_refusals(people):
    with pytest.raises(es.DataError, match="GB"):
        es.expand(np.zeros((1000, 500)), interactions=4)
    with pytest.raises(es.DataError, match="Did you mean 'age'"):
        es.expand(people, ["agee"])
    with pytest.raises(es.DataError, match="'year' repeats within a unit"):
        es.expand(panel().assign(year=1), unit="unit", time="year", lags=1)
    for options in {"lags": 1}, {"trends": 1}, {"degree": 0}, {"unit": "job"}:
        with pytest.raises(ValueError, match=next(iter(options))):
            es.expand(people, **options)
