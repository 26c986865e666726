"""Cross-fitting against DoubleML and the steps by hand."""

import doubleml
import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Lasso, LogisticRegression

import econshrink as es
from econshrink.core import parallel
from tests.support import confounded, controls_of, panel


@pytest.mark.parametrize("classifier", [False, True])
def test_cross_fit_matches_doubleml(classifier):
    y, d, X = confounded()
    d, X, folds = (d > 0) * 1.0 if classifier else d, X * np.arange(1, 31) + 5, np.arange(200) % 4
    learners = {
        "outcome": Lasso(0.3),
        "treatment": LogisticRegression(alpha=100, max_iter=1000) if classifier else Lasso(0.1),
    }
    theirs = doubleml.DoubleMLPLR(
        doubleml.DoubleMLData.from_arrays(X, y, d), *learners.values(), draw_sample_splitting=False
    )
    theirs.set_sample_splitting(
        [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(4)]
    ).fit()
    ours = es.CrossFit(y, d, X).fit(learners=learners, folds=folds, cov_type="HC0", guard=False)
    np.testing.assert_allclose(
        [ours.params["d"], ours.bse["d"]], [theirs.coef[0], theirs.se[0]], rtol=1e-6
    )
    assert not hasattr(learners["outcome"], "coef_")


@pytest.mark.parametrize("lam", ["plugin", "bic", 0.1])
def test_cross_fit_equals_our_lassos_fitted_fold_by_fold(lam):
    data = panel(units=40)
    X, folds, residuals = data[controls_of(data)], data.unit % 3, data[["y", "d"]].copy()
    for k in range(3):
        train, test = data[folds != k], data[folds == k]
        for name in residuals:
            lasso = es.Lasso(
                train[name], X[folds != k], always=train.z, cluster=train.unit, weights=train.w
            )
            residuals.loc[test.index, name] -= lasso.fit(lam=lam).predict(
                test, post=lam == "plugin"
            )
    ols = sm.WLS(residuals.y, residuals.d, data.w).fit(
        cov_type="cluster", cov_kwds={"groups": data.unit, "use_correction": False}
    )
    model = es.CrossFit(data.y, data.d, X, always=data.z, cluster=data.unit, weights=data.w)
    result = model.fit(lam=lam, folds=folds, cov_type="CV0", guard=False)
    np.testing.assert_allclose(
        [result.params["d"], result.bse["d"]], [ols.params["d"], ols.bse["d"]], rtol=1e-7
    )


def test_repeated_splits_follow_the_median_rule_for_any_jobs():
    model = es.CrossFit(*confounded())
    folds = [
        model.sample.design.folding.deal(np.arange(200), 4, parallel.stream(7, k)) for k in range(3)
    ]
    params, errors = np.array(
        [(fit.params["d"], fit.bse["d"]) for fit in (model.fit(folds=f) for f in folds)]
    ).T
    result = model.fit(folds=4, splits=3, seed=7, n_jobs=2)
    assert result.params["d"] == pytest.approx(np.median(params))
    assert result.bse["d"] == pytest.approx(
        np.median(errors**2 + (params - np.median(params)) ** 2) ** 0.5
    )
    assert result.params.equals(model.fit(folds=4, splits=3, seed=7, n_jobs=1).params)


def test_cross_validation_inside_cross_fitting_uses_the_other_folds():
    y, d, X = confounded()
    folds, residuals = np.arange(200) % 4, np.array([y, d])
    for z in residuals:
        target, grid = z.copy(), es.Lasso(z, X).path().lams
        for k in range(4):
            train = folds != k
            lasso = es.Lasso(target[train], X[train]).fit(lam=es.CV(folds[train], lams=grid))
            z[~train] -= lasso.predict(X[~train])
    u, v = residuals
    assert es.CrossFit(y, d, X).fit(lam="cv", folds=folds, guard=False).params[
        "d"
    ] == pytest.approx(u @ v / (v @ v))


def test_a_classifier_cannot_learn_a_demeaned_treatment():
    y, d, X = confounded()
    with pytest.raises(ValueError, match="`absorb`"):
        es.CrossFit(y, d > 0, X, absorb=np.arange(200) % 5).fit(
            learners={"treatment": LogisticRegression()}
        )


def test_a_held_out_states_trend_is_not_extrapolated():
    data = panel(units=40, years=12)
    roles = {
        "controls": controls_of(data),
        "always": "C(unit):year",
        "absorb": "unit + year",
        "cluster": "unit",
    }
    ours, other = (
        m.from_formula("y ~ d", data, **roles).fit() for m in (es.CrossFit, es.DoubleSelection)
    )
    assert ours.params["d"] == pytest.approx(other.params["d"], abs=other.bse["d"])
    assert ours.bse["d"] == pytest.approx(other.bse["d"], rel=0.25)
    formula = "y ~ " + " + ".join(roles.pop("controls"))
    assert es.Lasso.from_formula(formula, data, **roles).fit(lam="cv").tuning.score.min() < 1.2
