"""The relatives of spike and slab that report a posterior mode."""

from __future__ import annotations

from typing import Any, NoReturn

from numpy.typing import ArrayLike

from econshrink.base.options import InclusionPrior, read_inclusion_prior
from econshrink.errors import check_between

from .model import Penalized
from .modes import InverseGamma, Mixture, Mode, TwoLaplaces
from .result import ShrinkageResult


class _PosteriorMode(Penalized):
    """A lasso whose weights are those of a mixture prior's last EM step."""

    _families = ("gaussian",)

    def path(self, lams: ArrayLike | None = None, **options: Any) -> NoReturn:
        """Not available: the prior sets the penalty."""
        raise ValueError(f"{type(self).__name__} has no path, as its prior sets the penalty.")

    def _climb(self, mixture: Mixture, sigma: float | None) -> ShrinkageResult:
        if sigma is not None:
            check_between("sigma", sigma, 0)
        design, layout = self._centred(None)
        candidates, name = self.sample.candidates, self._title
        steps = Mode(name=name, layout=layout, mixture=mixture, candidates=candidates, sigma=sigma)
        return self._run(steps, design)


class SpikeSlabLasso(_PosteriorMode):
    """The posterior mode under a mixture of a wide and a narrow Laplace prior.

    Large coefficients meet the light penalty of the wide prior, the slab. Small ones meet the heavy
    penalty of the narrow one, the spike, and are set to zero.

    It minimizes::

        RSS / (2 sigma^2) - sum log prior(t_j / sigma)
        prior(u) = pi slab/2 exp(-slab |u|) + (1 - pi) spike/2 exp(-spike |u|)

    Here RSS is the sum of squared residuals, sigma is the noise's standard deviation, and
    ``t_j = s_j b_j`` is column j's coefficient times its standard deviation. pi is the prior
    probability of the slab. The spike is sharpened in 20 steps, each starting from the last mode.
    The mode is local.

    `fit` returns a `ShrinkageResult`, with the coefficients and predictions but no standard errors.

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
    - Rockova and George (2018). The spike-and-slab lasso. Journal of the American Statistical
      Association.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 301))
    >>> es.SpikeSlabLasso(X[:, 0] + 2 * X[:, 1], X[:, 1:]).fit().selected
    ['x1']
    """

    _title = "Spike-and-slab lasso"

    def fit(
        self,
        *,
        slab: float = 1.0,
        spike: float | None = None,
        inclusion_prior: InclusionPrior | None = None,
        sigma: float | None = None,
    ) -> ShrinkageResult:
        """Find the posterior mode, by a sequence of weighted lassos.

        It minimizes::

            RSS / (2 sigma^2) - sum log prior(t_j / sigma)
            prior(u) = pi slab/2 exp(-slab |u|) + (1 - pi) spike/2 exp(-spike |u|)

        Here RSS is the sum of squared residuals, sigma is the noise's standard deviation, and
        ``t_j = s_j b_j`` is column j's coefficient times its standard deviation. pi is the prior
        probability of the slab. The spike is sharpened in 20 steps, each starting from the last
        mode. The mode is local.

        Parameters
        ----------
        slab : float, default 1.0
            The wide prior's Laplace rate, for a standardized coefficient over sigma.
        spike : float, optional
            The narrow prior's rate, which is at least `slab`. The default is the number of rows, or
            twice `slab` if that is larger.
        inclusion_prior : float or (a, b), optional
            Each column's prior probability of being in the model, or the (a, b) of a beta prior on
            that probability. The default is (1, p), for p candidates.
        sigma : float, optional
            The noise's standard deviation. By default it is that of the plug-in post-lasso.

        Returns
        -------
        ShrinkageResult
            It has the shrunken `params`, their unpenalized refit `post_params`, `selected`, `lam`,
            `predict()`, `summary()` and `bootstrap()`. It has no standard errors, since none would
            be valid.

        Raises
        ------
        DataError
            If the selected columns leave no degrees of freedom.
        ConvergenceError
            If the reweighting does not settle, or a lasso does not reach its optimum.
        ValueError
            If an option has a value that this model does not accept.

        References
        ----------
        - Rockova and George (2018). The spike-and-slab lasso. Journal of the American Statistical
          Association.

        Examples
        --------
        >>> import numpy as np, econshrink as es
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((200, 10))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(200)
        >>> es.SpikeSlabLasso(y, X).fit(inclusion_prior=0.1).selected
        ['x1', 'x2']
        """
        check_between("slab", slab, 0)
        if spike is not None:
            check_between("spike", spike, slab, closed=True)
        prior = None if inclusion_prior is None else read_inclusion_prior(inclusion_prior)
        return self._climb(TwoLaplaces(slab=slab, spike=spike, inclusion=prior), sigma)


class HierarchicalLasso(_PosteriorMode):
    """The hierarchical adaptive lasso: a posterior mode that shrinks large coefficients little.

    Each coefficient has a Laplace prior whose own scale is inverse gamma. That amounts to a
    logarithmic penalty, which sets small coefficients to zero and flattens out for large ones.

    It minimizes::

        RSS / (2 sigma^2) + (shape + 1) sum log(scale + |t_j| / sigma)

    Here RSS is the sum of squared residuals, sigma is the noise's standard deviation, and
    ``t_j = s_j b_j`` is column j's coefficient times its standard deviation. The mode is sought
    from zero, and is local.

    `fit` returns a `ShrinkageResult`, with the coefficients and predictions but no standard errors.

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
    - Lee, Caron, Doucet and Holmes (2010). A hierarchical Bayesian framework for constructing
      sparsity-inducing priors. arXiv:1009.1914.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 301))
    >>> es.HierarchicalLasso(X[:, 0] + 2 * X[:, 1], X[:, 1:]).fit().selected
    ['x1']
    """

    _title = "Hierarchical adaptive lasso"

    def fit(
        self, *, shape: float = 2.0, scale: float | None = None, sigma: float | None = None
    ) -> ShrinkageResult:
        """Find the posterior mode, by a sequence of weighted lassos.

        It minimizes::

            RSS / (2 sigma^2) + (shape + 1) sum log(scale + |t_j| / sigma)

        Here RSS is the sum of squared residuals, sigma is the noise's standard deviation, and
        ``t_j = s_j b_j`` is column j's coefficient times its standard deviation. The mode is sought
        from zero, and is local.

        Parameters
        ----------
        shape : float, default 2.0
            The shape of the inverse gamma prior. At a given `scale`, a larger one penalizes more.
        scale : float, optional
            Its scale. The default makes the first step a lasso at ``sigma sqrt(2 log(2p) / n)``,
            for p candidates and n rows.
        sigma : float, optional
            The noise's standard deviation. By default it is that of the plug-in post-lasso.

        Returns
        -------
        ShrinkageResult
            It has the shrunken `params`, their unpenalized refit `post_params`, `selected`, `lam`,
            `predict()`, `summary()` and `bootstrap()`. It has no standard errors, since none would
            be valid.

        Raises
        ------
        DataError
            If the selected columns leave no degrees of freedom.
        ConvergenceError
            If the reweighting does not settle, or a lasso does not reach its optimum.
        ValueError
            If an option has a value that this model does not accept.

        References
        ----------
        - Lee, Caron, Doucet and Holmes (2010). A hierarchical Bayesian framework for constructing
          sparsity-inducing priors. arXiv:1009.1914.

        Examples
        --------
        >>> import numpy as np, econshrink as es
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((200, 10))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(200)
        >>> es.HierarchicalLasso(y, X).fit(shape=1).params[["x1", "x2"]].round().tolist()
        [2.0, -1.0]
        """
        check_between("shape", shape, 0)
        if scale is not None:
            check_between("scale", scale, 0)
        return self._climb(InverseGamma(shape=shape, scale=scale), sigma)
