"""The guard against confounders that the lasso misses."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import econshrink as es
from benchmarks import designs
from replication import coverage
from tests.support import confounded


def weak(seed=0):
    return designs.HARD["20 weak"](np.random.default_rng(seed))


def test_the_guard_is_ols_with_more_predictors_of_the_treatment():
    data = weak()
    result = es.DoubleSelection(**data).fit()
    guarded = es.DoubleSelection(**data).fit(guard=True)
    assert guarded.params.equals(result.guarded.params)
    assert set(result.selected) < set(guarded.selected)
    assert len(guarded.selected) - len(result.selected) == pytest.approx(1000 // 12, abs=3)
    columns = data["X"][:, [int(name[1:]) - 1 for name in guarded.selected]]
    ols = sm.OLS(data["y"], sm.add_constant(np.c_[data["d"], columns])).fit(cov_type="HC3")
    np.testing.assert_allclose([guarded.params["d"], guarded.bse["d"]], [ols.params[1], ols.bse[1]])
    text = str(result.summary())
    assert f"{guarded.params['d']:.4f}" in text
    assert "disagree" in text
    assert "disagree" not in str(es.DoubleSelection(*confounded()).fit().summary())


def test_the_guard_never_looks_at_the_outcome():
    data, rule = weak(), {"outcome": 1e6}
    first = es.DoubleSelection(**data).fit(lam=rule, guard=True)
    other = es.DoubleSelection(**data | {"y": weak(1)["y"]}).fit(lam=rule, guard=True)
    assert first.selected == other.selected


def test_the_guard_restores_coverage():
    rows = [
        coverage.one_sample("20 weak", k, ["Double selection", "Guarded"], False)
        for k in range(150)
    ]
    covered = pd.DataFrame(rows).map(lambda row: row[1] < designs.EFFECT < row[2]).mean()
    assert covered["Double selection"] < 0.5 < 0.9 < covered["Guarded"]
