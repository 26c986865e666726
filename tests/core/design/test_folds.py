"""Folds keep together what belongs together, and cope with what they then cannot see."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.sparse import csr_array
from sklearn.linear_model import LinearRegression

import econshrink as es
from econshrink.core.design.resample import Resample

pytestmark = pytest.mark.filterwarnings("ignore::econshrink.EconshrinkWarning")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("more", [None, "finer clusters", "crossing clusters", "interview dates"])
def test_an_absorbed_unit_stays_whole(seed, more):
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(rng.permutation(600), 3)
    y, X = rng.standard_normal(600), rng.standard_normal((600, 5))
    roles = {
        "finer clusters": {"cluster": np.arange(600)},
        "crossing clusters": {"cluster": rng.integers(30, size=600)},
        "interview dates": {"time": 365 * year + rng.integers(300, size=600)},
    }
    model = es.Lasso(y, X, absorb=[year, unit], **roles.get(more, {}))
    for rule in es.CV(seed=seed), es.HoldOut(seed=seed):
        for train, test in rule.split(Resample(model.sample.design)):
            units = unit[model.sample.rows.positions]
            assert not set(units[train.rows]) & set(units[test.rows])


def test_a_wide_dated_panel_is_cut_by_time():
    rng, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(1000), 20)
    model = es.Lasso(rng.standard_normal(1000), rng.standard_normal(1000), unit=unit, time=year)
    for _, test in es.CV().split(Resample(model.sample.design)):
        assert np.ptp(year[test.rows]) == 1


@pytest.mark.parametrize("model", [es.DoubleSelection, es.PartiallingOut, es.CrossFit])
@pytest.mark.parametrize("roles", [{"time": "id", "hac": 1}, {"cluster": "other + id"}], ids=list)
def test_nor_does_a_penalty_judge_the_dummies_of_a_second_way_or_a_period(model, roles):
    data = confounded_by_group().assign(other=lambda f: f.index % 60)
    result = model.from_formula("y ~ d", data, controls="x + C(id)", **roles).fit()
    within = smf.ols("y ~ d + x + C(id)", data).fit()
    assert result.params["d"] == pytest.approx(within.params["d"], abs=0.02)


def test_few_large_effects_do_not_limit_the_folds():
    rng = np.random.default_rng(0)
    y, X = rng.standard_normal(600), rng.standard_normal((600, 5))
    for levels, folds in (3, 10), (30, 50):
        model = es.Lasso(y, X, absorb=np.arange(600) % levels)
        assert len(es.CV(folds).split(Resample(model.sample.design))) == folds


def confounded_by_group(seed=0, groups=30, size=60):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    x, level = rng.standard_normal(len(group)), rng.standard_normal(groups)[group]
    d = 1.0 * (rng.logistic(size=len(group)) < level)
    y = d + 2 * level + x + rng.standard_normal(len(group))
    return pd.DataFrame({"y": y, "d": d, "x": x, "id": group})


@pytest.mark.parametrize("way", ["cluster", "time", "hac", "learners", "always"])
def test_cross_fitting_adjusts_for_controls_that_live_inside_a_fold(way):
    data = confounded_by_group()
    roles = {"time": {"time": "id"}, "hac": {"time": "id", "hac": 1}}.get(way, {"cluster": "id"})
    roles |= {"controls": "x", "always": "C(id)"} if way == "always" else {"controls": "x + C(id)"}
    learners = LinearRegression() if way in ("learners", "always") else None
    result = es.CrossFit.from_formula("y ~ d", data, **roles).fit(learners=learners)
    within = es.DoubleSelection.from_formula("y ~ d", data, controls="x", absorb="id").fit()
    assert abs(result.params["d"] - within.params["d"]) < within.bse["d"] / 2
    assert result.bootstrap(4).draws.d.between(0.7, 1.3).all()


def test_sample_splitting_adjusts_for_them_too():
    data = confounded_by_group()
    result = es.SampleSplit.from_formula(
        "y ~ d", data, controls="x + C(id)", time="id", hac=1
    ).fit()
    second_half = smf.ols("y ~ d + x + C(id)", data[data.id >= 15]).fit()
    assert result.params["d"] == pytest.approx(second_half.params["d"])


@pytest.mark.parametrize("model", [es.DoubleSelection, es.CrossFit])
def test_the_dummies_of_clusters_that_are_treated_whole_stay_candidates(model):
    data = confounded_by_group().assign(d=lambda f: f.id % 2)
    result = model.from_formula("y ~ d", data, controls="x + C(id)", cluster="id").fit()
    assert result.n_candidates == 31
    assert np.isfinite(result.bse["d"])


@pytest.mark.parametrize("model", [es.DoubleSelection, es.PartiallingOut])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_a_penalty_by_cluster_does_not_judge_a_clusters_dummy(model, container):
    data = confounded_by_group()
    X = container(np.c_[data.x, pd.get_dummies(data.id)].astype(float))
    result = model(data.y, data.d, X, cluster=data.id).fit()
    within = model(data.y, data.d, data.x, absorb=data.id, cluster=data.id).fit()
    assert result.tvalues["d"] == pytest.approx(within.tvalues["d"])
    assert "always included (30)" in " ".join(str(result.summary()).split())
    with pytest.raises(es.DataError, match="remove them from the candidates"):
        trends = pd.get_dummies(data.id).mul(data.index + 1, axis=0)
        model(data.y, data.index, container(trends.to_numpy(float)), cluster=data.id)


@pytest.mark.parametrize("roles", [{"controls": "x + C(id)"}, {"controls": "x", "always": "C(id)"}])
def test_average_effects_refuse_them_unless_rows_may_be_dealt_singly(roles):
    data = confounded_by_group(size=100)
    with pytest.raises(es.DataError, match="cannot be learned out of fold"):
        es.TreatmentEffect.from_formula("y ~ d", data, cluster="id", **roles).fit()
    result = es.TreatmentEffect.from_formula("y ~ d", data, unit="id", **roles).fit(splits=1)
    assert result.params["d"] == pytest.approx(1, abs=0.2)


def test_a_rare_level_inside_one_cluster_is_no_cause_for_refusal():
    data = confounded_by_group()
    data["rare"] = data.index < 5
    model = es.TreatmentEffect.from_formula("y ~ d", data, controls="x + rare", cluster="id")
    assert np.isfinite(model.fit(splits=1).bse["d"])


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("rows", [1, 5])
def test_every_training_set_has_events_if_it_can(family, rows):
    X, cluster = np.random.default_rng(0).standard_normal((100, 3)), np.arange(100) // rows
    roles = {"family": family, "cluster": cluster if rows > 1 else None}
    two = es.Lasso(1.0 * (cluster < 2), X, **roles)
    for seed in range(20):
        splits = es.CV(3, seed=seed).split(Resample(two.sample.design))
        assert all(two.sample.outcome[train.rows].any() for train, _ in splits)
    with pytest.raises(es.DataError, match="all the events of 'y'"):
        es.Lasso(1.0 * (cluster == 0), X, **roles).fit(lam="cv")


def test_rolling_starts_once_there_are_events():
    X, y = np.random.default_rng(0).standard_normal((200, 3)), 1.0 * (np.arange(200) % 150 > 140)
    assert np.isfinite(es.Lasso(y, X, family="binomial").fit(lam=es.Rolling()).params).all()


@pytest.mark.parametrize("formula", ["y ~ repeal:post", "y ~ repeal * post"])
@pytest.mark.parametrize("trends", ["C(id):t", "C(id):I(t - 10)"])
def test_a_clusters_own_trend_is_controlled_for(formula, trends):
    rng, (state, t) = np.random.default_rng(0), np.divmod(np.arange(840), 21)
    slope = rng.standard_normal(40)[state]
    data = pd.DataFrame({"id": state, "t": t, "repeal": 1.0 * (slope > 0), "post": 1.0 * (t > 9)})
    data["y"] = data.repeal * data.post + slope * t / 4 + rng.standard_normal(840)
    roles = {"absorb": "id + t", "cluster": "id"}
    result = es.DoubleSelection.from_formula(formula, data, controls=trends, **roles).fit()
    ols = smf.ols("y ~ repeal:post + C(id) * t + C(t)", data).fit()
    assert result.params["repeal:post"] == pytest.approx(ols.params["repeal:post"])


def test_so_are_the_dummies_of_groups_within_a_cluster():
    data = confounded_by_group().sample(frac=1, random_state=0)
    model = es.DoubleSelection.from_formula(
        "y ~ d", data, controls="x + C(id)", cluster=data.id // 3
    )
    assert model.fit().params["d"] == pytest.approx(
        smf.ols("y ~ d + x + C(id)", data).fit().params["d"]
    )
