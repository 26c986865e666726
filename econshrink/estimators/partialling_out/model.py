"""Treatment effects from post-lasso residuals."""

from functools import partial
from typing import Any

import numpy as np

from econshrink.base.selection import SelectionResult
from econshrink.base.treatment import TreatmentModel
from econshrink.core.inference.scores import regress_residuals
from econshrink.core.lasso.fit import Lassos
from econshrink.engine.lassos import POST
from econshrink.estimators.double_selection import method as double_selection


class PartiallingOut(TreatmentModel):
    """Regress the outcome's post-lasso residual on the treatment's (Chernozhukov, Hansen and
    Spindler, 2015).

    It is asymptotically the same as `DoubleSelection`, whose arguments it takes.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((2000, 52))
    >>> d = X[:, 0] + X[:, 2]
    >>> es.PartiallingOut(d + X[:, 1] + X[:, 2], d, X[:, 2:]).fit().params.round(1).tolist()
    [1.0]
    """

    def fit(self, *, lam: Any = "plugin", cov_type: str | None = None) -> SelectionResult:
        """Estimate the effects. The options are those of `DoubleSelection.fit`."""
        return self._fit(self._lassos(lam, cov_type), cov_type)

    def _fit(self, lassos: Lassos, cov_type: str | None) -> SelectionResult:
        design, (fits, notes) = self.sample.design, self._select(lassos)
        pipeline = double_selection.DoubleSelection(lassos.after(fits))
        estimates = pipeline.estimate(design, fits)
        self._check(fits, estimates.failures[0])
        coef = fits.coef[0, POST]
        residuals = np.vstack(
            [design.residuals(t, coef[e : e + 1], None) for e, t in enumerate(lassos.targets)]
        )
        regression = partial(
            regress_residuals, design, lassos.targets, residuals, int(fits.union.sum())
        )
        again = partial(self._fit, cov_type=cov_type)
        return SelectionResult(
            self,
            "Partialling out",
            pipeline,
            self.exog_names,
            estimates.params[0],
            lassos,
            fits,
            cov_type,
            notes,
            regression,
            again,
        )
