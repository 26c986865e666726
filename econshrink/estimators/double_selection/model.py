"""Treatment effects after selecting controls."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Literal, Required, Unpack, cast, overload

import numpy as np

from econshrink.base.inference import InferenceResult
from econshrink.base.model import read_formula
from econshrink.base.options import Lams
from econshrink.base.treatment import TreatmentModel
from econshrink.core.design.families import BINOMIAL, Likelihood
from econshrink.core.design.incidental import too_dynamic
from econshrink.core.inference.covariance import CovType
from econshrink.data.sample import FAMILY_DEFAULTS, Data, Roles
from econshrink.errors import check_choice, check_flag, listing

from . import likelihood, method
from .result import DoubleSelectionResult, LikelihoodResult

type _ByOLS = DoubleSelection[DoubleSelectionResult]
type _ByMLE = DoubleSelection[LikelihoodResult]


class _Linear(Roles, total=False):
    family: Literal["gaussian"]


class _Nonlinear(Roles, total=False):
    family: Required[Literal["binomial", "poisson"]]
    offset: Data | None


class DoubleSelection[Result: InferenceResult](TreatmentModel):
    """The effect of a treatment, with controls chosen from many candidates.

    The model, in which theta is the effect, is::

        y = d theta + g(X) + e,    d = m(X) + v

    One lasso finds the controls that predict the outcome, and one for each treatment finds those
    that predict it. OLS with all of them gives an estimate whose usual standard errors are valid,
    although the data chose the model. It assumes that no confounder lies outside X, and that a few
    of the candidates capture nearly all of g and m.

    For a binary or count outcome, the outcome's equation is a logit or a Poisson regression, and
    the treatments' lassos are weighted by its fitted variance.

    `fit` returns a `DoubleSelectionResult` or, for those outcomes, a `LikelihoodResult`, which also
    has `ratios()` and `marginal_effects()`.

    Parameters
    ----------
    y : array_like
        The outcome.
    d : array_like
        One or several treatments, whose effects are wanted.
    X : array_like
        The candidate controls, among which the data choose. They may outnumber the rows.
    family : {"gaussian", "binomial", "poisson"}
        The outcome's model: least squares (the default), a logit for 0 and 1, or a Poisson
        regression for counts.
    offset : array_like, optional
        Added to the index of a logit or Poisson regression: the log of exposure, say.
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
        If the data cannot be used, as with infinities or inputs of different lengths, or if a
        treatment is constant or absorbed. The message names the column and the cure.
    ValueError
        If a role is refused, or conflicts with another.
    TypeError
        If a keyword is not one of the roles.

    References
    ----------
    - Belloni, Chernozhukov and Hansen (2014). Inference on treatment effects after selection among
      high-dimensional controls. Review of Economic Studies.
    - Belloni, Chernozhukov and Wei (2016). Post-selection inference for generalized linear models
      with many controls. Journal of Business & Economic Statistics.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((500, 200))
    >>> d = X[:, 0] + rng.standard_normal(500)
    >>> y = 0.5 * d + X[:, 0] + X[:, 1] + rng.standard_normal(500)
    >>> result = es.DoubleSelection(y, d, X).fit()
    >>> result.unguarded.selected, round(float(result.params["d"]), 1)
    (['x1', 'x2'], 0.5)
    """

    _roles = FAMILY_DEFAULTS

    # The overloads tell a type checker which result each family gives.
    @overload
    def __init__(self: _ByOLS, y: Data, d: Data, X: Data, **roles: Unpack[_Linear]) -> None: ...
    @overload
    def __init__(self: _ByMLE, y: Data, d: Data, X: Data, **roles: Unpack[_Nonlinear]) -> None: ...
    def __init__(self, y: Data, d: Data, X: Data, **roles: Any) -> None:
        self.family = roles.get("family", "gaussian")
        self._read({"y": y, "d": d, "X": X}, roles, keep_sparse=True)

    @overload  # type: ignore[override]
    @classmethod
    def from_formula(
        cls, formula: str, data: Data, *, controls: Data | None, **roles: Unpack[_Linear]
    ) -> _ByOLS: ...
    @overload
    @classmethod
    def from_formula(
        cls, formula: str, data: Data, *, controls: Data | None, **roles: Unpack[_Nonlinear]
    ) -> _ByMLE: ...
    @classmethod
    def from_formula(cls, formula: str, data: Data, *, controls: Data | None, **roles: Any) -> Any:
        """Build the model from ``"y ~ treatments"`` and a frame.

        Formulas are formulaic's, so ``a:b``, ``(a + b)**2``, ``np.log(a)`` and ``C(a)`` all work. A
        role may name the frame's columns, or hold data of its own.

        Parameters
        ----------
        formula : str
            The outcome, a tilde, and the treatments.
        data : frame
            A pandas or polars frame. Rows with a missing value in any role are dropped.
        controls : str, list or frame
            The candidate controls: a formula, a list of columns, or a frame. ``"."`` means every
            column that has no other role.
        family : {"gaussian", "binomial", "poisson"}
            The outcome's model: least squares (the default), a logit for 0 and 1, or a Poisson
            regression for counts.
        offset : str or array_like, optional
            Added to the index of a logit or Poisson regression: the log of exposure, say.
        always : str, list or array_like, optional
            Columns that are always in the model, and are never penalized.
        absorb : str, list or array_like, optional
            Fixed effects, such as ``"state + year"``. ``"state:year"`` interacts two identifiers.
        cluster : str, list or array_like, optional
            One or two columns of labels, within which rows may be dependent. Any plug-in penalty,
            folds, standard errors and bootstrap allow for that.
        unit : str or array_like, optional
            A panel's units; by default the first level of a (unit, time) index.
        time : str or array_like, optional
            Each row's date or period; by default from a dated or (unit, time) index. Lags, `hac`
            and folds follow it.
        weights : str or array_like, optional
            Sampling weights. Their scale does not matter, and a zero drops the row.
        hac : int, optional
            Lags for Newey-West or, on a panel, Driscoll-Kraay, by `time` or else by row.
            Folds are then stretches of time, and the bootstrap draws blocks. Not with `cluster`.
        intercept : bool, default True
            False, or ``- 1`` in the formula, leaves the intercept out.
        drop_singletons : bool, default True
            False keeps rows that are alone in a fixed effect's level, as Stata's xtreg does.

        Returns
        -------
        Self
            The model, ready for `fit`.

        Raises
        ------
        DataError
            If the formula cannot be read, a column is not in the frame, or the data cannot be used.
        ValueError
            If a role is refused, or conflicts with another.
        TypeError
            If a keyword is not one of the roles.

        Examples
        --------
        >>> import numpy as np, pandas as pd, econshrink as es
        >>> values = np.random.default_rng(0).standard_normal((100, 5))
        >>> data = pd.DataFrame(values, columns=["y", "d", "a", "b", "z"])
        >>> es.DoubleSelection.from_formula("y ~ d", data, controls="a * b").exog_names
        ['d']
        """
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, "d"))

    def fit(
        self,
        *,
        lam: Lams = "plugin",
        guard: bool = True,
        cov_type: CovType | None = None,
        selector: Literal["lasso", "sqrt"] = "lasso",
        keep: Iterable[Hashable] | None = None,
        bias_correction: bool = True,
    ) -> Result:
        """Select the controls and estimate the effects.

        In ``y = d theta + g(X) + e``, theta is estimated by OLS of y on d and on every control that
        a lasso selected for y or for a treatment. For a binary or count outcome, maximum likelihood
        takes the place of OLS. The default penalty is "plugin".

        Parameters
        ----------
        lam : float, "plugin", "cv", "aic", "aicc", "bic", "ebic", rule or mapping
            The penalty level, or what sets it: theory ("plugin"), cross-validation or an
            information criterion. A rule is a `PlugIn`, `CV`, `HoldOut`, `Rolling` or
            `InformationCriterion`. A mapping takes "outcome", "treatment" or a variable's name.
        guard : bool, default True
            Also control for the next predictors of the treatment, which protects against
            confounders just under the lasso's threshold. False gives the published estimator.
        cov_type : str, optional
            The standard errors: "HC3" (the default), "HC2", "HC1", "HC0" or "nonrobust". With
            `cluster`: "jackknife" (the default), "CR2", "CV1" or "CV0". With `hac`: "HAC". The
            defaults, HC2 and CR2 give each coefficient its own degrees of freedom.
        selector : {"lasso", "sqrt"}
            Select by the lasso (the default) or, for least squares, by the square-root lasso.
        keep : list of names, optional
            Candidates that join the final regression even if no lasso selects them. Unlike
            `always`, they play no special part in the lassos.
        bias_correction : bool, default True
            For a logit with many fixed effects, in `absorb` or as dummies in `always`: remove their
            incidental-parameter bias. False gives the maximum likelihood estimate.

        Returns
        -------
        DoubleSelectionResult or LikelihoodResult
            The estimates are `params`, with `bse`, `pvalues`, `conf_int()`, `summary()` and
            `bootstrap()`. It also has `selected` and `unguarded`. Least squares adds
            `sensitivity()`, and a likelihood adds `ratios()` and `marginal_effects()`.

        Raises
        ------
        DataError
            If the selected controls reproduce a treatment or the outcome, or leave no degrees of
            freedom, or if a treatment predicts a binary or count outcome perfectly, or if a
            panel is too short for a logit with fixed effects.
        ConvergenceError
            If the solver does not reach the optimum.
        ValueError
            If an option has a value that this model does not accept.

        References
        ----------
        - Belloni, Chernozhukov and Hansen (2014). Inference on treatment effects after selection
          among high-dimensional controls. Review of Economic Studies.
        - Belloni, Chernozhukov and Wei (2016). Post-selection inference for generalized linear
          models with many controls. Journal of Business & Economic Statistics.

        Examples
        --------
        >>> import numpy as np, econshrink as es
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((500, 20))
        >>> d = X[:, 0] + rng.standard_normal(500)
        >>> y = 2 * d + X[:, 0] + X[:, 1] + rng.standard_normal(500)
        >>> result = es.DoubleSelection(y, d, X).fit(lam={"outcome": "bic"}, cov_type="HC1")
        >>> round(result.params["d"]), result.cov_type
        (2, 'HC1')
        """
        check_choice("selector", selector, ("lasso", "sqrt"))
        guard = check_flag("guard", guard)
        sample, kept = self.sample, np.zeros(len(self.sample.names), bool)
        if keep is not None:  # a copy stands for its original
            twin = sample.duplicates.twin
            kept = (
                np.isin(twin, twin[sample.positions(keep, "keep")]) & sample.duplicates.distinct()
            )
        equations, family = self._equations(lam, root=selector == "sqrt"), sample.design.family
        if not check_flag("bias_correction", bias_correction) and family is not BINOMIAL:
            raise ValueError("bias_correction is for family='binomial'. No other is corrected.")
        if not isinstance(family, Likelihood):
            linear = method.DoubleSelection(equations=equations, keep=kept, guard=guard)
            return cast(Result, DoubleSelectionResult._of(self, linear, cov_type))
        if selector == "sqrt":
            raise ValueError("selector='sqrt' is for least squares, not for a likelihood.")
        if bias_correction and sample.dynamics and sample.dynamics.lags:
            raise too_dynamic(listing(sample.dynamics.lags))
        steps = likelihood.LikelihoodSelection(
            equations=equations,
            keep=kept,
            guard=guard,
            family=family,
            bias_correction=bias_correction,
        )
        return cast(Result, LikelihoodResult._of(self, steps, cov_type))
