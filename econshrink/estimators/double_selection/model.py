"""Treatment effects after selecting controls."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Generic, Literal, Required, TypeAlias, TypeVar, Unpack, cast, overload

import numpy as np

from econshrink.base.inference import InferenceResult
from econshrink.base.model import read_formula
from econshrink.base.options import Lams
from econshrink.base.treatment import TreatmentModel
from econshrink.core.design.design import LikelihoodDesign
from econshrink.core.design.families import Likelihood
from econshrink.core.inference.covariance import CovType
from econshrink.data.sample import FAMILY_DEFAULTS, Data, Roles
from econshrink.errors import check_choice

from . import likelihood, method
from .result import DoubleSelectionResult, LikelihoodResult

_Result = TypeVar("_Result", bound=InferenceResult, covariant=True)
_ByOLS: TypeAlias = "DoubleSelection[DoubleSelectionResult]"
_ByMLE: TypeAlias = "DoubleSelection[LikelihoodResult]"


class _Linear(Roles, total=False):
    family: Literal["gaussian"]


class _Nonlinear(Roles, total=False):
    family: Required[Literal["binomial", "poisson"]]
    offset: Data | None


class DoubleSelection(TreatmentModel, Generic[_Result]):
    """The effect of a treatment, with controls chosen from many candidates.

    One lasso finds the controls that predict the outcome, and one for each treatment finds
    those that predict it. OLS with all of them gives an estimate whose usual standard errors
    are valid, although the data chose the model (Belloni, Chernozhukov and Hansen, 2014).

    Parameters
    ----------
    y, d, X : array_like
        The outcome, one or several treatments, and the candidate controls.
    family : {"gaussian", "binomial", "poisson"}
        The last two make the outcome's equation a logit or a Poisson regression, and weight the
        treatments' by its fitted variance (Belloni, Chernozhukov and Wei, 2016). Their result
        also has `ratios()` and `marginal_effects()`. They take no `absorb`.
    offset : array_like, optional
        Added to a likelihood's index: the log of exposure, say.
    always : array_like, optional
        Controls that are never penalized.
    absorb : array_like, optional
        Fixed effects: a column of labels for each.
    cluster : array_like, optional
        One or two columns of labels. They enter the loadings, the errors and the bootstrap.
    weights : array_like, optional
        Sampling weights. Their scale does not matter.
    hac : int, optional
        Newey-West lags, for rows in time order.
    intercept : bool
        False leaves the intercept out.
    drop_singletons : bool
        False keeps rows that are alone in a fixed effect's level, as Stata's xtreg does.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((500, 200))
    >>> d = X[:, 0] + rng.standard_normal(500)
    >>> y = 0.5 * d + X[:, 0] + X[:, 1] + rng.standard_normal(500)
    >>> result = es.DoubleSelection(y, d, X).fit()
    >>> result.selected, round(float(result.params["d"]), 1)
    (['x1', 'x2'], 0.5)
    """

    _roles = FAMILY_DEFAULTS

    # The overloads tell a type checker which result each family gives.
    @overload
    def __init__(self: _ByOLS, y: Data, d: Data, X: Data, **roles: Unpack[_Linear]) -> None: ...
    @overload
    def __init__(self: _ByMLE, y: Data, d: Data, X: Data, **roles: Unpack[_Nonlinear]) -> None: ...
    def __init__(self, y: Data, d: Data, X: Data, **roles: Any) -> None:
        self.family, variables = roles.get("family", "gaussian"), {"y": y, "d": d, "X": X}
        self._read(variables, roles, keep_sparse=True)
        if isinstance(design := self.sample.design, LikelihoodDesign):
            separated = np.delete(self.sample.rows.positions, likelihood.informative_rows(design))
            if 0 < len(separated) < design.n:
                self._read(variables, roles, separated=separated)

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
        """Build the model from ``"y ~ treatments"`` and a pandas or polars frame.

        `controls` is a formula, a list of columns, or a frame; ``"."`` means every column that
        has no other role. The other roles may name columns too: ``absorb="state + year"``.
        """
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, "d"))

    def fit(
        self,
        *,
        lam: Lams = "plugin",
        guard: bool = False,
        cov_type: CovType | None = None,
        selector: Literal["lasso", "sqrt"] = "lasso",
        keep: Iterable[Hashable] | None = None,
    ) -> _Result:
        """Select the controls and estimate the effects.

        Parameters
        ----------
        lam : float, str, rule, or a mapping
            As for `Lasso.fit`. One rule for all equations, or rules under "outcome",
            "treatment" or a target's name.
        guard : bool
            Also control for the next predictors of the treatment, about one for 12 rows. That
            protects against confounders just under the lasso's threshold. The default is the
            published estimator, whose summary shows the guarded one too.
        cov_type : str, optional
            "HC3" (the default), "HC1", "HC0" or "nonrobust". With `cluster`: "jackknife" (the
            default), "CV1" or "CV0". With `hac`: "HAC".
        selector : {"lasso", "sqrt"}
            Select by the lasso or by the square-root lasso.
        keep : list of names, optional
            Candidates that join the final regression even if no lasso selects them. Unlike
            `always`, they play no special part in the lassos.
        """
        check_choice("selector", selector, ("lasso", "sqrt"))
        if guard not in (True, False):
            raise ValueError(f"guard must be True or False, not {guard!r}.")
        sample, kept = self.sample, np.zeros(len(self.sample.names), bool)
        if keep is not None:  # a copy stands for its original
            twin = sample.duplicates.twin
            kept = (
                np.isin(twin, twin[sample.positions(keep, "keep")]) & sample.duplicates.distinct()
            )
        equations, family = self._equations(lam, root=selector == "sqrt"), sample.design.family
        if not isinstance(family, Likelihood):
            linear = method.DoubleSelection(equations=equations, keep=kept, guard=guard)
            return cast(_Result, DoubleSelectionResult._of(self, linear, cov_type))
        if selector == "sqrt":
            raise ValueError("selector='sqrt' is for least squares, not for a likelihood.")
        steps = likelihood.LikelihoodSelection(
            equations=equations, keep=kept, guard=guard, family=family
        )
        return cast(_Result, LikelihoodResult._of(self, steps, cov_type))
