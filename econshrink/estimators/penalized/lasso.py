"""The lasso, the square-root lasso and the adaptive lasso."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from econshrink.arrays import Floats
from econshrink.base.options import Lam
from econshrink.core.design.design import Design
from econshrink.core.lasso.penalties import Penalty
from econshrink.core.lasso.ridge import Adaptive
from econshrink.data.options import Values
from econshrink.errors import check_between

from .model import Penalized
from .result import ShrinkageResult


class Lasso(Penalized):
    """The lasso: minimize ``RSS/(2n) + lam * sum f_j |t_j|`` (Tibshirani, 1996).

    Here ``t_j = s_j (b_j - prior_mean_j)``, where ``s_j`` is column j's standard deviation, so
    nothing needs normalizing. ``f_j`` is its penalty weight.

    Parameters
    ----------
    y, X : array_like
        The outcome, and the candidate columns.
    family : {"gaussian", "binomial", "poisson"}
        The last two put minus the mean log-likelihood in place of ``RSS/(2n)``.
    offset : array_like, optional
        Added to a likelihood's index: the log of exposure, say.
    **roles
        `always`, `absorb`, `cluster`, `weights`, `hac`, `intercept` and `drop_singletons`,
        as for `DoubleSelection`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 500))
    >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(200)
    >>> es.Lasso(y, X).fit().selected
    ['x1', 'x2']
    """

    _title, _has_plugin, _takes_sparse = "Lasso", True, True

    def fit(
        self,
        *,
        lam: Lam = "plugin",
        penalty_weights: Values | None = None,
        prior_mean: Values | None = None,
    ) -> ShrinkageResult:
        """Estimate the model.

        Parameters
        ----------
        lam : float, str or rule
            The penalty level, or what sets it: "plugin", "cv", "aic", "aicc", "bic", "ebic", or a
            `PlugIn`, `CV`, `HoldOut`, `Rolling` or `InformationCriterion`.
        penalty_weights : array_like or mapping, optional
            The ``f_j``, by position or by name (one for the rest). Zero leaves a column
            unpenalized, and infinity leaves it out. They multiply a plug-in rule's loadings.
        prior_mean : array_like or mapping, optional
            What each coefficient is shrunk toward, in the data's units (zero for the rest).
        """
        return self._fit_lasso(lam, prior_mean, penalty_weights, False)


class SqrtLasso(Penalized):
    """The square-root lasso: minimize ``sqrt(RSS/n) + lam * sum f_j |t_j|``.

    Its penalty level needs no estimate of the noise (Belloni, Chernozhukov and Wang, 2011).
    Arguments and notation are those of `Lasso`, for least squares only.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 20))
    >>> es.SqrtLasso(X[:, 0] + X[:, 1], X).fit().post_params.round(8).tolist()[1:4]
    [1.0, 1.0, 0.0]
    """

    _title, _has_plugin, _families = "Square-root lasso", True, ("gaussian",)

    def fit(
        self,
        *,
        lam: Lam = "plugin",
        penalty_weights: Values | None = None,
        prior_mean: Values | None = None,
    ) -> ShrinkageResult:
        """Estimate the model. The options are those of `Lasso.fit`."""
        return self._fit_lasso(lam, prior_mean, penalty_weights, True)

    def _penalties(self, design: Design, base: Penalty) -> list[Penalty]:
        return [replace(base, root=True)]


class AdaptiveLasso(Penalized):
    """The lasso with ``f_j = 1 / |first estimate of t_j / s_y|^gamma`` (Zou, 2006).

    The first estimate is OLS (for a likelihood, ridge at 1/n) or, if the candidates outnumber
    half of the rows, ridge at p/n. It is redone in every fold and draw. Arguments and notation
    are those of `Lasso`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((200, 21))
    >>> es.AdaptiveLasso(X[:, 0] + X[:, 1], X[:, 1:]).fit(lam="ebic").selected
    ['x1']
    """

    _title = "Adaptive lasso"

    def fit(
        self,
        *,
        lam: Lam = "cv",
        gamma: float = 1.0,
        penalty_weights: Values | None = None,
        prior_mean: Values | None = None,
    ) -> ShrinkageResult:
        """Estimate the model. A column's `penalty_weights` replaces its adaptive weight."""
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, gamma=gamma)

    def _weights(self, given: Values | None) -> Floats:
        return self._by_column(given, "penalty_weights", np.nan, finite=False)

    def _penalties(self, design: Design, base: Penalty, gamma: float = 1.0) -> list[Penalty]:
        check_between("gamma", gamma, 0, 10)
        return [Adaptive(columns=base.columns, weights=base.weights, gamma=gamma)]
