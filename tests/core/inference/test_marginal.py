"""A marginal effect moves every term that holds the treatment."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import econshrink as es

pytestmark = pytest.mark.filterwarnings("ignore::econshrink.EconshrinkWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal([0, 2, 0], size=(600, 3)), columns=["x", "u", "c"])
    frame = frame.assign(
        d=rng.random(600) < 0.5, arm=rng.choice(list("abc"), 600), dose=np.exp(frame.c)
    )
    frame = frame.assign(b=frame.arm == "b", e=frame.arm == "c").astype(dict.fromkeys("dbe", int))
    index = frame.x + 0.4 * frame.d * frame.u + 0.5 * frame.c - frame.b
    frame["y"] = (index + rng.logistic(size=600) > 0).astype(int)
    return frame.sample(frac=1, random_state=0)


def ours(data, terms, always=None, controls=("x",), **options):
    roles = {"always": always, "controls": list(controls), "family": "binomial"}
    return es.DoubleSelection.from_formula(f"y ~ {terms}", data, **roles).fit(**options)


STEP = 1e-5
SWITCH = ({"d": 0}, {"d": 1}, 1)


def slope(name):
    return {name: lambda f: f[name] - STEP}, {name: lambda f: f[name] + STEP}, 2 * STEP


@pytest.mark.parametrize(
    ("terms", "always", "changes"),
    [
        ("d + d:u", None, {"d": SWITCH}),
        ("d", "u + d:u", {"d": SWITCH}),
        ("d:u", "u", {"d": SWITCH}),
        ("d * u", None, {"d": SWITCH, "u": slope("u")}),
        ("c + I(c**2)", "center(c):u", {"c": slope("c")}),
        ("np.log(dose)", "dose", {"dose": slope("dose")}),
        ("arm", "arm:u", {f"arm[T.{k}]": ({"arm": "a"}, {"arm": k}, 1) for k in "bc"}),
        (
            "b + e",
            "b:u + e:u",
            {k: ({"b": 0, "e": 0}, {"b": 0, "e": 0, k: 1}, 1) for k in "be"},
        ),
    ],
)
def test_it_equals_the_change_in_statsmodels_predictions(data, terms, always, changes):
    found = ours(data, terms, always, cov_type="HC0").marginal_effects()
    formula = f"y ~ x + {terms} + {always or 1}"
    other = smf.glm(formula, data, family=sm.families.Binomial()).fit(tol=1e-13)
    assert list(found.params.index) == list(changes)
    scores = other.model.score_obs(other.params) @ other.normalized_cov_params.to_numpy()
    influence = []
    for before, after, size in changes.values():
        low, high = (other.predict(data.assign(**each)) for each in (before, after))
        moved = []
        for step in 1e-4 * np.eye(len(other.params)):
            other._results.params += step
            moved.append(other.predict(data.assign(**after)) - other.predict(data.assign(**before)))
            other._results.params -= step
        effect = (high - low).to_numpy() / size
        gradient = (np.mean(moved, axis=1) / size - effect.mean()) / 1e-4
        influence.append((effect.mean(), scores @ gradient + (effect - effect.mean()) / 600))
    means, rows = map(np.array, zip(*influence, strict=True))
    np.testing.assert_allclose(found.params, means, rtol=1e-6)
    np.testing.assert_allclose(found.cov_params(), rows @ rows.T, rtol=2e-3, atol=1e-7)


def test_it_is_an_inference_result(data):
    result = ours(data, "d + d:u")
    found = pickle.loads(pickle.dumps(result)).marginal_effects()
    assert f"{found.params['d']:.3f}***" in str(es.table([result, found]))
    assert "Marginal effects" in str(found.summary())
    boot = found.bootstrap(3)
    fresh = ours(data.iloc[boot.indices(2)], "d + d:u").marginal_effects()
    assert boot.draws.d[2] == pytest.approx(fresh.params["d"], rel=1e-7)


def test_a_threshold_is_a_dummy(data):
    named = ours(data.assign(high=1 * (data.c > 0)), "high", "c").marginal_effects()
    np.testing.assert_allclose(ours(data, "I(c > 0)", "c").marginal_effects().params, named.params)


@pytest.mark.parametrize(
    ("terms", "always", "why"),
    [
        ("I(c > 0)", "c + I(c > 0):c", "would have to move"),
        ("c", "I(c > 0)", "jumps"),
        ("d", ["d:u"], "ready-made product"),
    ],
)
def test_what_cannot_be_moved_is_refused(data, terms, always, why):
    result = ours(data.assign(**{"d:u": data.d * data.u}), terms, always)
    with pytest.raises(es.DataError, match=why):
        result.marginal_effects()
    assert "no marginal effect" in str(result.summary())


def test_cluster_dummies_do_not_make_an_effect_look_unidentified():
    rng, state = np.random.default_rng(0), np.arange(2000) // 50
    frame = pd.DataFrame({"s": state, "d": rng.integers(2, size=2000)})
    frame["y"] = rng.poisson(np.exp(0.5 * frame.d + 0.4 * rng.standard_normal(40)[state]))

    def effect(rows):
        roles = {"controls": [], "always": "C(s)", "cluster": "s", "family": "poisson"}
        return es.DoubleSelection.from_formula("y ~ d", rows, **roles).fit().marginal_effects()

    whole = effect(frame)
    falls = [effect(frame[state != g]).params["d"] - whole.params["d"] for g in range(40)]
    assert whole.bse["d"] == pytest.approx(np.linalg.norm(falls), rel=0.05)
    assert effect(frame.assign(d=frame.d * (state == 0))).pvalues["d"] == 1
