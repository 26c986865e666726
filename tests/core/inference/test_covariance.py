"""Safeguards of the covariance, which every estimator must have."""

import numpy as np
import pytest

import econshrink as es

pytestmark = pytest.mark.filterwarnings("ignore::econshrink.EconshrinkWarning")

FITS = {
    "double selection": lambda y, d, X, **roles: es.DoubleSelection(y, d, X, **roles).fit(),
    "partialling out": lambda y, d, X, **roles: es.PartiallingOut(y, d, X, **roles).fit(),
    "cross-fitting": lambda y, d, X, **roles: es.CrossFit(y, d, X, **roles).fit(),
    "ATT": lambda y, d, X, **roles: es.TreatmentEffect(y, d, X, **roles).fit(estimand="ATT"),
    "debiased": lambda y, d, X, **roles: es.DebiasedLasso(y, np.c_[d, X], **roles).fit(
        targets=["x1"]
    ),
    "IV": lambda y, d, X, **roles: es.LassoIV(y, d, d + 0.01 * X[:, 0] ** 2, X, **roles).fit(
        select="controls"
    ),
}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("rows", [1, 20])
def test_an_effect_that_one_row_or_cluster_identifies_is_never_significant(name, rows):
    rng, unit = np.random.default_rng(0), np.arange(500) // rows
    X, d = rng.standard_normal((500, 10)), 1.0 * (unit == 0)
    y = 30 * d + X[:, 0] + rng.standard_normal(500)
    result = FITS[name](y, d, X, cluster=unit if rows > 1 else None)
    assert abs(result.tvalues.iloc[0]) < 1.1
    assert "A single" in str(result.summary())


@pytest.mark.parametrize("name", FITS)
def test_a_few_treated_clusters_do_identify_an_effect(name):
    rng, unit = np.random.default_rng(0), np.arange(500) // 20
    X, d = rng.standard_normal((500, 10)), 1.0 * (unit < 5)
    result = FITS[name](30 * d + X[:, 0] + rng.standard_normal(500), d, X, cluster=unit)
    assert result.tvalues.iloc[0] > 10
    assert "A single" not in str(result.summary())


def test_one_treated_state_in_a_panel_with_effects():
    rng, (state, year) = np.random.default_rng(0), np.divmod(np.arange(300), 10)
    X, d = rng.standard_normal((300, 10)), (state == 0) & (year > 4)
    y = 30 * d + X[:, 0] + rng.standard_normal(300)
    result = es.PartiallingOut(y, d, X, absorb=[state, year], cluster=state).fit()
    assert abs(result.tvalues["d"]) < 1.1
