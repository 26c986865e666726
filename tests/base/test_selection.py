"""The estimate as the penalty is scaled."""

import numpy as np
import pytest
import statsmodels.api as sm

import econshrink as es
from tests.support import confounded


@pytest.mark.parametrize("model", [es.DoubleSelection, es.PartiallingOut])
def test_sensitivity_runs_from_no_controls_to_all(model):
    y, d, X = confounded()
    result = model(y, d, X).fit(guard=False)
    table = result.sensitivity()
    assert table.selected.iloc[[0, -1]].tolist() == [0, 30]
    ols = sm.OLS(y, sm.add_constant(np.c_[d, X])).fit()
    np.testing.assert_allclose(
        table.coef[[table.index[0], 1, 0]],
        [np.polyfit(d, y, 1)[0], result.params["d"], ols.params[1]],
    )
    np.testing.assert_array_equal(result.plot_sensitivity().lines[0].get_ydata(), table.coef)


def test_a_guarded_fit_is_marked_among_the_published_ones():
    result = es.DoubleSelection(*confounded()).fit()
    table, published = result.sensitivity(), result.unguarded
    marked = table.set_index("fit").coef[["default", "published"]]
    assert marked.tolist() == pytest.approx([result.params["d"], published.params["d"]])
    assert table[table.fit != "default"].coef.equals(published.sensitivity().coef)
    assert "Default" in [text.get_text() for text in result.plot_sensitivity().get_legend().texts]
