"""Treatment effects after selecting controls."""

from collections.abc import Hashable
from typing import Any, Literal, Self, Unpack

import numpy as np

from ..data.sample import Roles, build_sample
from ..engine.equations import SATURATED
from ..engine.lassos import Fits
from ..engine.view import NEGLIGIBLE
from ..errors import DataError, check_choice, listing
from ..methods import double_selection
from ..methods.design import orthonormal
from ..methods.problems import Resample
from ..methods.regression import check_cov_type
from ..methods.resampling import UNCONVERGED
from ..methods.selection import Lassos
from ..results.penalties import edge_notes
from ..results.selection import DoubleSelectionResult
from .base import Model, by_equation, raise_failure, read_formula


class DoubleSelection(Model):
    """The effect of a treatment, with controls chosen from many candidates.

    One lasso finds the controls that predict the outcome, and one for each treatment finds
    those that predict it. OLS with all of them gives an estimate whose usual standard errors
    are valid, although the data chose the model (Belloni, Chernozhukov and Hansen, 2014).

    Parameters
    ----------
    y, d, X : array-like
        The outcome, one or several treatments, and the candidate controls.
    always : array-like, optional
        Controls that are never penalized.
    absorb : array-like, optional
        Fixed effects: a column of labels for each.
    cluster : array-like, optional
        One or two columns of labels. They enter the loadings, the errors and the bootstrap.
    weights : array-like, optional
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

    def __init__(self, y: Any, d: Any, X: Any, **roles: Unpack[Roles]) -> None:
        self.sample = build_sample({"y": y, "d": d, "X": X}, **roles)

    @classmethod
    def from_formula(cls, formula: str, data: Any, *, controls: Any, **roles: Any) -> Self:
        """Build the model from ``"y ~ treatments"`` and a pandas or polars frame.

        `controls` is a formula, a list of columns, or a frame; ``"."`` means every column that
        has no other role. The other roles may name columns too: ``absorb="state + year"``.
        """
        arguments = read_formula(formula, "d", data, {"controls": controls, **roles})
        return cls(X=arguments.pop("controls"), **arguments)

    @property
    def exog_names(self) -> list[Hashable]:
        """The treatments' names."""
        return self.sample.named(self.sample.spans["d"])

    def fit(
        self,
        *,
        lam: Any = "plugin",
        cov_type: str | None = None,
        selector: Literal["lasso", "sqrt"] = "lasso",
        keep: Any = None,
    ) -> DoubleSelectionResult:
        """Select the controls and estimate the effects.

        Parameters
        ----------
        lam : float, str, rule, or a mapping
            As for `Lasso.fit`. One rule for all equations, or rules under "outcome",
            "treatment" or a target's name.
        cov_type : str, optional
            "HC3" (the default), "HC1", "HC0" or "nonrobust". With `cluster`: "jackknife" (the
            default), "CV1" or "CV0". With `hac`: "HAC".
        selector : {"lasso", "sqrt"}
            Select by the lasso or by the square-root lasso.
        keep : list of names, optional
            Candidates that join the final regression even if no lasso selects them. Unlike
            `always`, they play no special part in the lassos.
        """
        sample, design = self.sample, self.sample.design
        check_cov_type(cov_type, design.dependence)
        check_choice("selector", selector, ("lasso", "sqrt"))
        equations = [("outcome", sample.names[0]), *(("treatment", d) for d in self.exog_names)]
        rules = tuple(map(self._rule, by_equation(lam, "lam", equations, "plugin")))
        weights, kept = self._candidates(len(rules)), None
        if keep is not None:
            kept = np.zeros(len(sample.names), bool)
            for positions in sample.positions(keep, "X", "keep"):
                kept[positions] = True
        lassos = Lassos(np.arange(len(rules)), weights, rules, selector == "sqrt", True, kept)
        tuned, tunings = lassos.tuned(Resample(design))
        fits = tuned.fit(design)
        pipeline = double_selection.DoubleSelection(lassos.after(fits))
        estimates = pipeline.estimate(design, fits)
        self._check(fits, estimates.failures[0])
        return DoubleSelectionResult(
            self,
            "Double selection",
            pipeline,
            self.exog_names,
            estimates.params[0],
            lassos,
            fits,
            cov_type,
            [
                note
                for (_, name), t in zip(equations, tunings, strict=True)
                if t
                for note in edge_notes(t, f" for {name}")
            ],
        )

    def _check(self, fits: Fits, failure: str) -> None:
        """Say why the final regression cannot be run, if it cannot."""
        sample, design, count = self.sample, self.sample.design, len(self.exog_names)
        if failure == UNCONVERGED:
            raise_failure(failure)
        chosen = np.flatnonzero(fits.union[0])
        saturated = failure and (fits.state["status"] == SATURATED).any()
        if saturated or fits.df[0] - design.absorbed - count <= 0:
            raise DataError(
                f"No degrees of freedom are left: {design.n:,} rows, {len(chosen):,} selected "
                f"controls and {design.absorbed + count:,} other parameters. Raise the penalty, "
                "or use fewer candidates."
            )
        for t, left in enumerate(fits.cross[0].diagonal().tolist()):
            if left <= NEGLIGIBLE:
                values = design.values[chosen]
                coef = np.linalg.lstsq(values.T, design.values[t])[0]
                culprits = listing(sample.named(chosen[np.abs(coef) > 1e-5]))
                raise DataError(
                    f"The {'treatment' if t else 'outcome'} {sample.names[t]!r} is reproduced by "
                    f"the selected controls ({culprits}), "
                    "so no effect can be estimated. Remove them from the candidates."
                )
        if failure:
            independent = orthonormal(design.values[np.r_[chosen, 1 : count + 1]])[1] - len(chosen)
            last = [
                d for t, d in enumerate(self.exog_names) if t not in independent
            ] or self.exog_names
            raise DataError(
                f"The treatment {listing(last)} is reproduced by the selected controls and the "
                "other treatments, so their effects cannot be told apart. Drop one of them."
            )
