"""The debiased lasso against OLS and its formula."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.iolib.summary2 import summary_col

import econshrink as es
from tests.support import confounded


@pytest.mark.parametrize("roles", [{}, {"cluster": np.arange(200) // 5}], ids=list)
def test_debiased_lasso_without_a_penalty_is_ols(roles):
    y, _, X = confounded(p=6)
    result = es.DebiasedLasso(y, X, **roles).fit(lam=0)
    ols = es.DoubleSelection(y, X, X[:, :0], **roles).fit()
    np.testing.assert_allclose(result.params, sm.OLS(y, sm.add_constant(X)).fit().params[1:])
    np.testing.assert_allclose(result.cov_params(), ols.cov_params(), rtol=1e-7)
    assert "x3" in str(summary_col([es.DebiasedLasso(y, X).fit(targets=["x3"])]))


def test_debiased_lasso_follows_its_formula():
    y, _, X = confounded(p=80)
    result, lasso = es.DebiasedLasso(y, X).fit(guard=False), es.Lasso(y, X).fit()
    for j in 1, 40, 79:
        v = X[:, j] - es.Lasso(X[:, j], np.delete(X, j, axis=1)).fit(
            lam=es.PlugIn(c=0.75, first=1, max_fits=2)
        ).predict(post=True)
        expected = lasso.post_params.iloc[j + 1] + v @ (y - lasso.predict(post=True)) / (
            v @ X[:, j]
        )
        assert result.params.iloc[j] == pytest.approx(expected)


def test_unidentified_targets_are_refused():
    y, _, X = confounded()
    with pytest.raises(es.DataError, match="'x31' is constant, absorbed or a duplicate"):
        es.DebiasedLasso(y, np.c_[X, -X[:, 0]]).fit(targets=["x31"])
    dummies = es.DebiasedLasso(y, np.c_[X, np.eye(3)[np.arange(200) % 3]])
    with pytest.raises(es.DataError, match="'x31' is reproduced"):
        dummies.fit(targets=["x31"])
    assert len(dummies.fit().params) == 30
    assert "is reproduced" in str(dummies.fit().summary())
