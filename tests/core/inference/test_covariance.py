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


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("model", [es.DoubleSelection, es.PartiallingOut, es.CrossFit])
@pytest.mark.parametrize("other", ["treatment", "candidate"])
def test_an_effect_that_one_part_identifies_net_of_another_column(model, rows, other):
    rng, unit = np.random.default_rng(0), np.arange(400) // rows
    count = 5 if other == "treatment" else 1
    X, law, strict = rng.standard_normal((400, 5)), 1.0 * (unit <= count), 1.0 * (unit < count)
    y = 30 * law + 300 * strict + X[:, 0] + rng.standard_normal(400)
    d, X = (np.c_[law, strict], X) if other == "treatment" else (law, np.c_[X, strict])
    result = model(y, d, X, cluster=unit if rows > 1 else None).fit()
    assert result.pvalues.iloc[0] > 0.1


@pytest.mark.parametrize("model", [es.PartiallingOut, es.CrossFit])
def test_the_jackknife_counts_effects_that_cut_across_clusters(model):
    rng, pair = np.random.default_rng(0), np.arange(2000) // 2
    X, (d, y) = rng.standard_normal((2000, 5)), rng.standard_normal((2, 2000))
    result = model(y, d, X, absorb=pair, cluster=rng.integers(400, size=2000)).fit()
    assert result.bse["d"] == pytest.approx(1000**-0.5, rel=0.1)  # a thousand differences


@pytest.mark.parametrize("name", FITS)
def test_an_outcome_that_the_controls_reproduce_is_refused(name):
    X = np.random.default_rng(0).standard_normal((300, 6))
    with pytest.raises(es.DataError, match=r"outcome 'y' is reproduced|the outcome or a treatment"):
        FITS[name](X[:, 0] + X[:, 1], 1.0 * (X[:, 5] > 0), X[:, :5])
