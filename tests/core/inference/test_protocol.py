"""A method returns an Estimate, and everything else follows from that."""

import numpy as np
import pytest
import statsmodels.api as sm

import econshrink as es
from econshrink.arrays import record
from econshrink.base.treatment import TreatmentModel
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate, Method
from econshrink.core.inference.regression import regress
from econshrink.core.lasso.equation import Equation
from econshrink.core.lasso.fit import lasso
from econshrink.errors import NoEstimate
from tests.support import confounded, controls_of, panel


@record
class OutcomeOnly(Method):
    equation: Equation
    title = "Single selection"

    def estimate(self, sample):
        fit = lasso(sample, self.equation)
        ols = regress(sample, np.array([1]), fit.selected)
        return Estimate(
            regressions=[ols], selections=[fit], selected=fit.selected, cautions=["It is biased."]
        )


class SingleSelection(TreatmentModel):
    def fit(self, *, lam="plugin", cov_type=None):
        method = OutcomeOnly(equation=self._equations(lam)[0])
        return es.InferenceResult._of(self, method, cov_type)


@pytest.mark.filterwarnings("ignore:It is biased")
def test_a_new_method_gets_errors_tables_and_a_bootstrap():
    (y, d, X), cluster = confounded(), np.arange(200) // 5
    with pytest.warns(es.EconshrinkWarning, match="It is biased"):
        result = SingleSelection(y, d, X, cluster=cluster).fit(cov_type="CV1")
    assert result.selected == es.Lasso(y, X, cluster=cluster).fit().selected
    columns = sm.add_constant(np.c_[d, X[:, [int(name[1:]) - 1 for name in result.selected]]])
    ols = sm.OLS(y, columns).fit(cov_type="cluster", cov_kwds={"groups": cluster})
    np.testing.assert_allclose([result.params["d"], result.bse["d"]], [ols.params[1], ols.bse[1]])
    assert "It is biased." in str(result.summary())
    assert f"{ols.params[1]:.3f}" in str(es.table([result]))
    boot = result.bootstrap(3)
    i = boot.indices(2)
    fresh = SingleSelection(y[i], d[i], X[i], cluster=boot.clusters(2)).fit()
    assert boot.draws["d"][2] == pytest.approx(fresh.params["d"])


def both_ways(result, draws):
    """Each draw by the fast path, and by the method's own steps or the reason that they fail."""
    method, design = result._method, result._design
    rng, dependence = np.random.default_rng(0), design.dependence
    counts = np.array([dependence.counts(dependence.draw(rng)) for _ in range(draws)], float)
    fast = method.fast_path(design, result._estimate)(design.countable, counts)
    for quick, row in zip(fast, counts, strict=True):
        try:
            yield quick, method.estimate(Resample(design.countable, row))
        except NoEstimate as error:
            yield quick, error.reason


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lam", ["plugin", es.PlugIn.stata(), 0.1], ids=str)
@pytest.mark.parametrize(
    "roles",
    [{}, {"always": "z", "weights": "w"}, {"absorb": "unit + year", "cluster": "unit"}],
    ids=list,
)
@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (es.DoubleSelection, "y ~ d", {}),
        (es.DoubleSelection, "y ~ d + I(d**2)", {"keep": ["x20"], "selector": "sqrt"}),
        (es.PartiallingOut, "y ~ d + I(d**2)", {}),
        (es.Lasso, None, {"prior_mean": {"x1": 0.5}}),
    ],
)
def test_the_fast_path_equals_the_plain_steps(model, formula, options, roles, lam, seed):
    data = panel(seed)
    if formula:
        options = options | {"guard": False}
        built = model.from_formula(formula, data, controls=controls_of(data), **roles)
    else:
        built = model.from_formula("y ~ " + " + ".join(controls_of(data)), data, **roles)
    for quick, plain in both_ways(built.fit(lam=lam, **options), 6):
        assert not quick.failure
        np.testing.assert_array_equal(quick.selected, plain.selected)
        np.testing.assert_allclose(quick.params, plain.params, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("model", [es.DoubleSelection, es.PartiallingOut])
def test_both_fail_on_the_same_draws_for_the_same_reason(model):
    y, d, X = confounded(n=30, p=40)
    rare = model(y, np.arange(30) < 2, X[:, :3]).fit(guard=False)
    crowded = model(y, d, X).fit(lam=0.2, guard=False)
    reasons = set()
    for quick, plain in (*both_ways(rare, 40), *both_ways(crowded, 40)):
        assert quick.failure == (plain if isinstance(plain, str) else "")
        reasons.add(quick.failure)
    assert len(reasons) == 3


@pytest.mark.parametrize("model", [es.DoubleSelection, es.PartiallingOut])
@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("roles", ["", "always weights", "absorb cluster"])
@pytest.mark.parametrize(("n", "treatments"), [(1500, 1), (1500, 2), (200, 1)])
def test_draws_with_all_controls_equal_the_plain_steps(model, messy, roles, n, treatments):
    rng, rows = np.random.default_rng(0), np.arange(n)
    X = rng.standard_normal((n, 20))
    d = X[:, :treatments] + rng.standard_normal((n, treatments))
    y = d[:, 0] + X[:, 1] + rng.standard_normal(n)
    if messy:  # a copy, a full set of dummies, two rare ones, and a raw cubic
        X[:, 8:] = np.c_[
            2 * X[:, 0],
            np.eye(6)[rows % 6],
            rows % 97 == 0,
            rows % (n - 1) == 0,
            (30 + X[:, 2:3]) ** [2, 3, 1],
        ]
    given = {"always": np.sin(rows), "weights": 1 + rows % 3, "cluster": rows // 4}
    given["absorb"] = np.c_[rows // 4, rows % 4]
    result = model(y, d, X, **{role: given[role] for role in roles.split()}).fit()
    if result._method.fast_path(result._design, result._estimate) is None:
        assert n == 200
        return
    pairs = [(quick, plain) for quick, plain in both_ways(result, 12) if quick]
    assert n == 200 or len(pairs) > 6
    for quick, plain in pairs:
        np.testing.assert_array_equal(quick.selected, plain.selected)
        np.testing.assert_allclose(quick.params, plain.params, rtol=1e-9, atol=1e-10)
