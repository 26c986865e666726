"""The fused lasso, which pulls neighbouring coefficients together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from econshrink.arrays import Ints
from econshrink.base.options import Lam
from econshrink.core.design.design import Design
from econshrink.core.design.layout import Layout
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.fused import Fused
from econshrink.core.lasso.penalties import Penalty
from econshrink.core.lasso.pose import pose
from econshrink.data.lags import lag_of
from econshrink.data.options import Values

from .model import Penalized, one_or_several
from .path import PathResult
from .result import ShrinkageResult


class FusedLasso(Penalized):
    """The fused lasso, for columns in a natural order, such as lags or age groups.

    One penalty sets some coefficients to exactly zero, and another makes some neighbours exactly
    equal. The levels of text, or of an unordered categorical, have no neighbours. Lags, named
    as by `lags` or a formula, are tied only to the next lag of their own series.

    It minimizes::

        RSS/(2n) + lam * sum f_j |t_j| + lam_fused * sum |b_(j+1) - b_j|

    Here RSS is the sum of squared residuals over n rows, and ``t_j = s_j (b_j - prior_mean_j)``,
    where ``b_j`` is column j's coefficient and ``s_j`` its standard deviation, so nothing needs
    normalizing. ``f_j`` is its penalty weight. Neighbours are compared in the data's units, where
    "equal" has a meaning. The columns on either side of a dropped one become neighbours.

    `fit` returns a `ShrinkageResult`, with the coefficients and predictions but no standard errors.
    `path` gives the coefficients at many penalty levels.

    Parameters
    ----------
    y : array_like
        The outcome.
    X : array_like
        The candidate columns. They may outnumber the rows.
    family : {"gaussian"}
        This model is fitted by least squares only.
    offset : None
        It must be left out. With least squares, subtract an offset from the outcome.
    always : array_like, optional
        Columns that are always in the model, and are never penalized.
    absorb : array_like, optional
        Fixed effects: a column of labels for each. They are projected out, and not reported.
    cluster : array_like, optional
        One or two columns of labels, within which rows may be dependent. Any plug-in penalty,
        folds, standard errors and bootstrap allow for that.
    unit : array_like, optional
        A panel's units; by default the first level of a (unit, time) index.
    time : array_like, optional
        Each row's date or period; by default from a dated or (unit, time) index. Lags, `hac`
        and folds follow it.
    weights : array_like, optional
        Sampling weights. Their scale does not matter, and a zero drops the row.
    hac : int, optional
        Lags for Newey-West or, on a panel, Driscoll-Kraay, by `time` or else by row.
        Folds are then stretches of time, and the bootstrap draws blocks. Not with `cluster`.
    intercept : bool, default True
        False leaves the intercept out.
    drop_singletons : bool, default True
        False keeps rows that are alone in a fixed effect's level, as Stata's xtreg does.

    Raises
    ------
    DataError
        If the data cannot be used, as with infinities or inputs of different lengths. The message
        names the column and the cure.
    ValueError
        If a role is refused, or conflicts with another.
    TypeError
        If a keyword is not one of the roles.

    References
    ----------
    - Tibshirani, Saunders, Rosset, Zhu and Knight (2005). Sparsity and smoothness via the fused
      lasso. Journal of the Royal Statistical Society, Series B.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((200, 7))
    >>> fit = es.FusedLasso(X[:, :4].sum(axis=1), X[:, 1:]).fit(lam=0.1, lam_fused=0.2)
    >>> fit.params[["x1", "x2", "x3"]].round(10).nunique()
    1
    """

    _title, _families = "Fused lasso", ("gaussian",)

    def fit(
        self,
        *,
        lam: Lam = "cv",
        lam_fused: ArrayLike | None = None,
        penalty_weights: Values | None = None,
        prior_mean: Values | None = None,
    ) -> ShrinkageResult:
        """Set the penalty level and estimate the coefficients.

        It minimizes::

            RSS/(2n) + lam * sum f_j |t_j| + lam_fused * sum |b_(j+1) - b_j|

        Here RSS is the sum of squared residuals over n rows, and
        ``t_j = s_j (b_j - prior_mean_j)``, where ``b_j`` is column j's coefficient and ``s_j`` its
        standard deviation, so nothing needs normalizing. ``f_j`` is its penalty weight. Neighbours
        are compared in the data's units, where "equal" has a meaning. The columns on either side of
        a dropped one become neighbours.

        The default penalty is "cv".

        Parameters
        ----------
        lam : float, "cv", "aic", "aicc", "bic", "ebic" or rule
            The penalty level, or what sets it: cross-validation or an information criterion. A rule
            is a `CV`, `HoldOut`, `Rolling` or `InformationCriterion`.
        lam_fused : float or array_like, optional
            The penalty on neighbours' differences: one value, or several (by default, eight).
            Several values are tuned over by the rule in `lam`, or by cross-validation if that is a
            number.
        penalty_weights : array_like or mapping, optional
            The ``f_j``, by position or by name (one for the rest). Zero exempts a column from `lam`
            but not from fusion, and infinity leaves it out.
        prior_mean : float, optional
            What the coefficients are shrunk toward, in the data's units (by default, zero). It must
            be the same for all columns.

        Returns
        -------
        ShrinkageResult
            It has the shrunken `params`, their unpenalized refit `post_params`, `selected`, `lam`,
            `predict()`, `summary()` and `bootstrap()`. It has no standard errors, since none would
            be valid.

        Raises
        ------
        DataError
            If `penalty_weights` or `prior_mean` does not match the columns, or a weight is
            negative.
        ConvergenceError
            If the solver does not reach the optimum.
        ValueError
            If an option has a value that this model does not accept.

        References
        ----------
        - Tibshirani, Saunders, Rosset, Zhu and Knight (2005). Sparsity and smoothness via the fused
          lasso. Journal of the Royal Statistical Society, Series B.

        Examples
        --------
        >>> import numpy as np, econshrink as es
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((200, 10))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(200)
        >>> result = es.FusedLasso(y, X).fit(lam=0.1, lam_fused=0.05)
        >>> result.params[["x1", "x2"]].round().tolist()
        [2.0, -1.0]
        """
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, lam_fused=lam_fused)

    def path(
        self, lams: ArrayLike | None = None, *, prior_mean: Values | None = None, **options: Any
    ) -> PathResult:
        """Fit the model at many levels of `lam`, with `lam_fused` held fixed.

        Parameters
        ----------
        lams : array_like, optional
            The levels, which are put in falling order. The default is 40 levels.
        prior_mean : float, optional
            What the coefficients are shrunk toward, in the data's units (by default, zero). It must
            be the same for all columns.
        **options : Any
            `penalty_weights`, and one `lam_fused`: by default the one that cross-validation picks.

        Returns
        -------
        PathResult
            It has `params`, with a row for each of `lams`, and `df`, `entry`, `plot()` and
            `summary()`.

        Raises
        ------
        ConvergenceError
            If the solver does not reach the optimum.
        ValueError
            If a level is negative or not finite, or `lam_fused` has several values.

        Examples
        --------
        >>> import numpy as np, econshrink as es
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((200, 10))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(200)
        >>> es.FusedLasso(y, X).path([0.1, 0.5], lam_fused=0.05).params.shape
        (2, 11)
        """
        if options.get("lam_fused") is None:
            options["lam_fused"] = self.fit(prior_mean=prior_mean, **options).lam_fused
        return super().path(lams, prior_mean=prior_mean, **options)

    def _centred(self, prior_mean: Values | None) -> tuple[Design, Layout]:
        design, layout = super()._centred(prior_mean)
        if len(set(layout.prior[1:])) > 1:
            raise ValueError(
                "`prior_mean` must be the same for all columns, as fusion pulls them together."
            )
        return design, layout

    def _penalties(
        self, design: Design, base: Penalty, lam_fused: ArrayLike | None = None
    ) -> list[Penalty]:
        chains, lags = (each[base.columns - 1] for each in self._chains())
        order = np.lexsort([lags, chains])
        columns, weights = base.columns[order], base.weights[order]
        fused = Fused(columns=columns, weights=weights, lam_fused=0.0, chains=chains[order])
        if lam_fused is None:
            lam_fused = fused.fusions(pose(Resample(design), 0, columns))
        return [replace(fused, lam_fused=value) for value in one_or_several("lam_fused", lam_fused)]

    def _chains(self) -> tuple[Ints, Ints]:
        """Label the candidates that are tied together, and give each one's lag."""
        sample, found = self.sample, list(map(lag_of, self.sample.names[1:]))
        series, labels, breaks = {each[0] for each in found if each}, list[object](), 0
        for name, term, lag in zip(sample.names[1:], sample.terms[1:], found, strict=True):
            if lag or str(name) in series:
                labels.append(lag[0] if lag else str(name))
            else:  # an unordered level stands alone, and parts the columns on either side
                loose = term in sample.unordered
                labels.append(breaks + loose)
                breaks += 2 * loose
        chains = pd.factorize(np.fromiter(labels, object))[0]
        return chains, np.array([each[1] if each else 0 for each in found])
