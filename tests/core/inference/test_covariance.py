"""Safeguards of the covariance, which every estimator must have."""

import numpy as np
import pandas as pd
import pyfixest
import pytest

import econshrink as es
from tests.support import confounded, panel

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
    for each in result, result.wild_test(100):
        assert each.pvalues.iloc[0] == 1
        assert np.isinf(each.conf_int()).all(axis=None)
    assert result.t_test(([1], 1000)).pvalue == 1
    assert np.isinf(result.t_test([1]).conf_int()).all()
    with pytest.raises(ValueError, match="A single"):
        result.wald_test()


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


@pytest.mark.parametrize(
    ("roles", "kind"),
    [({}, "HC1"), ({"hac": 3}, None), ({"cluster": np.arange(300) // 15}, "CV1")],
)
@pytest.mark.parametrize("model", [es.DoubleSelection, es.PartiallingOut])
def test_no_covariance_makes_such_an_effect_significant(model, roles, kind):
    (y, _, X), d = confounded(n=300), np.arange(300) < (15 if "cluster" in roles else 1)
    result = model(y + 30 * d, d, X, **roles).fit(cov_type=kind)
    assert result.pvalues["d"] == 1
    assert "A single" in str(es.table([result]))


@pytest.mark.parametrize("select", ["both", "controls", "instruments", "none"])
def test_nor_does_an_instrument_that_lies_in_one_cluster(select):
    (y, d, X), g = confounded(n=400), np.arange(400) // 20
    d = d + 8 * (g == 0)
    options = {} if select == "none" else {"lam": 0.3}
    result = es.LassoIV(y + 5 * d, d, g == 0, X, cluster=g).fit(select=select, **options)
    assert result.pvalues["d"] == 1


def test_nor_do_compliers_that_lie_in_one_cluster():
    (y, _, X), g, z = confounded(n=400, p=5), np.arange(400) // 40, np.arange(400) % 2
    d = z * (g == 0)
    result = es.TreatmentEffect(y + 30 * d, d, X, z, cluster=g).fit(estimand="LATT", splits=1)
    assert result.pvalues.iloc[0] == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("years", [2, 7])
@pytest.mark.parametrize("cluster", [None, "unit", "region", "year", "unit + year"])
@pytest.mark.parametrize("absorb", [None, "unit", "year", "unit + year", "unit + shop + year"])
def test_small_sample_factors_are_those_of_pyfixest(absorb, cluster, years):
    data = panel(units=60, years=years).assign(
        region=lambda f: f.unit // 5, shop=lambda f: f.index % 3
    )
    data["iv"] = data.d + data.z
    if years == 2 and "year" in (cluster or ""):
        cluster = cluster.replace("year", "shop")
    roles = {"absorb": absorb, "cluster": cluster, "weights": "w", "always": "x0", "controls": []}
    kind, effects = "CV1" if cluster else "HC1", f" | {absorb}" if absorb else ""
    options = {
        "vcov": {"CRV1": cluster} if cluster else "hetero",
        "weights": "w",
        "demeaner": pyfixest.MapDemeaner(fixef_tol=1e-12),
    }

    def theirs(formula, name):
        return pyfixest.feols(formula, data, **options).tidy().loc[name]

    result, other = (
        es.DoubleSelection.from_formula("y ~ d", data, **roles).fit(cov_type=kind),
        theirs(f"y ~ d + x0{effects}", "d"),
    )
    assert result.bse["d"] == pytest.approx(other["Std. Error"], rel=1e-6)
    assert result.pvalues["d"] == pytest.approx(other["Pr(>|t|)"], rel=1e-4)
    iv = es.LassoIV.from_formula("y ~ [d ~ iv]", data, **roles).fit(select="none", cov_type=kind)
    assert iv.bse["d"] == pytest.approx(
        theirs(f"y ~ x0{effects} | d ~ iv", "d")["Std. Error"], rel=1e-6
    )
    first = theirs(f"d ~ iv + x0{effects}", "iv")["t value"]
    assert iv.first_stage.F["d"] == pytest.approx(first**2, rel=1e-6)


@pytest.mark.parametrize("kind", [None, "CV1"])
def test_a_two_way_error_does_not_depend_on_the_other_targets(kind):
    rng, (state, year) = np.random.default_rng(0), np.divmod(np.arange(600), 12)
    X = np.c_[rng.standard_normal(12)[year], rng.standard_normal((600, 30))]
    y, two = rng.standard_normal(12)[year] + rng.standard_normal(600), np.c_[state, year]
    every = es.DoubleSelection(y, X, None, cluster=two).fit(cov_type=kind)
    for j in 0, 5:
        others = pd.DataFrame(np.delete(X, j, axis=1))
        alone = es.DoubleSelection(y, X[:, j], None, always=others, cluster=two).fit(cov_type=kind)
        assert every.bse.iloc[j] == pytest.approx(alone.bse["d"])
        assert every.t_test(np.eye(31)[j]).pvalue == pytest.approx(alone.pvalues["d"])
    np.testing.assert_allclose(np.diag(every.cov_params()), every.bse**2)
    assert np.linalg.eigvalsh(every.cov_params())[0] > 0


@pytest.mark.parametrize("kind", [None, "CV0"])
@pytest.mark.parametrize("seed", range(4))
def test_two_way_scores_have_the_same_variance(kind, seed):
    (z, u, e), ways = (
        np.random.default_rng(seed).standard_normal((3, 400)),
        np.divmod(np.arange(400), 20),
    )
    d, y = z + u, u + e
    result = es.LassoIV(y, d, z, cluster=np.transpose(ways)).fit(select="none", cov_type=kind)
    scores = (z - z.mean()) * (y - y.mean())
    each = [np.sum(np.bincount(way, scores) ** 2) for way in ways]
    both = sum(each) - scores @ scores
    t = abs(scores.sum()) / np.sqrt([both, max(both, *each)])
    assert result.robust_test().statistic == pytest.approx(t[0] if kind else t[1] * 0.95**0.5)
    assert es.Lasso(y, z, cluster=np.transpose(ways)).sup_score_test().statistic == pytest.approx(
        t[1]
    )
    for c in 1, 1.1:
        ((low, high),) = result.robust_set(c=c)
        for end in low, high:
            assert result.robust_test(end).statistic == pytest.approx(c * 1.959964)
            assert result.robust_test(end, c=c).pvalue == pytest.approx(0.05)


def test_cautions_reach_summaries_bootstraps_and_tables():
    y, d, X = confounded()
    weak = es.LassoIV(y, d, X[:, 9], X[:, :5], cluster=np.arange(200) // 20).fit(select="none")
    plain = es.DoubleSelection(y, d, X).fit()
    assert plain.cautions == []
    assert ["weak" in weak.cautions[0], "number of clusters" in weak.cautions[1]] == [True] * 2
    table = es.table({"OLS": plain, "IV": weak, "Again": weak})
    assert table.notes[1:] == [f"IV, Again: {each}" for each in weak.cautions]
    for shown in weak.summary(), weak.bootstrap(20).summary(), weak.wild_test(100).summary():
        assert all(each in " ".join(str(shown).split()) for each in weak.cautions)
