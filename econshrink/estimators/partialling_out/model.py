"""Treatment effects from post-lasso residuals."""

from __future__ import annotations

from econshrink.base.options import Lams
from econshrink.base.selection import SelectionResult
from econshrink.base.treatment import TreatmentModel
from econshrink.core.inference.covariance import CovType

from . import method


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

    def fit(self, *, lam: Lams = "plugin", cov_type: CovType | None = None) -> SelectionResult:
        """Estimate the effects. The options are those of `DoubleSelection.fit`."""
        steps = method.PartiallingOut(equations=self._equations(lam))
        return SelectionResult._of(self, steps, cov_type)
