"""The results of double selection, which show the guarded estimate beside the published one."""

from dataclasses import replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
import pandas as pd

from econshrink.arrays import record
from econshrink.base.inference import Details, InferenceResult
from econshrink.base.selection import SelectionResult
from econshrink.core.design.design import LikelihoodDesign
from econshrink.core.design.resample import Resample
from econshrink.core.inference.covariance import covariance
from econshrink.core.inference.regression import Regression
from econshrink.core.lasso.equation import union
from econshrink.errors import ConvergenceError, DataError
from econshrink.report.frames import coefficient_table, frame_grid

from .likelihood import Maximum
from .marginal import marginal_effects
from .method import DoubleSelection

_CRITICAL, _LEAST_GAP = 2, 1  # Hausman's contrast at 5%, but no gap under one standard error counts
_SHARED = "There are no marginal effects: the treatment's terms share a variable."


@record
class _WithGuard(InferenceResult):
    _method: DoubleSelection

    @cached_property
    def guarded(self) -> Self:
        """The same fit with ``guard=True``."""
        if self._method.guard:
            return self
        method, found = replace(self._method, guard=True), self._estimate
        treatments = found.lassos[-len(self._names) :]
        again = method.refit(Resample(self._design), found.selections[0], treatments)
        return replace(self, _method=method, _estimate=again)

    @cached_property
    def _comparison(self) -> Self | str:
        try:
            return self.guarded
        except (DataError, ConvergenceError) as error:
            return f"There is no guarded estimate. With the guard's controls added: {error}"

    def _summary_rows(self, alpha: float) -> pd.DataFrame:
        table, other = self._coefficients(alpha), self._comparison
        if other is self or isinstance(other, str):
            return table
        guarded = other._coefficients(alpha).rename(lambda name: f"{name} (guarded)")
        return pd.concat([table, guarded]).iloc[np.arange(2 * len(table)).reshape(2, -1).T.ravel()]

    def _guard_notes(self) -> list[str]:
        other = self._comparison
        if isinstance(other, str):
            return [other]
        if other is self:
            found = self._estimate
            added = int((found.selected & ~union(found.selections) & ~self._method.keep).sum())
            return [f"The guard added {added:,} more predictors of the treatment."]
        added = len(other.selected) - len(self.selected)
        errors = self._covariance.errors
        gaps = np.abs(other._estimate.params - self._estimate.params) / errors
        noise = np.sqrt(np.maximum((other._covariance.errors / errors) ** 2 - 1, 0))
        return [
            f"The guarded estimate controls for {added:,} more predictors of the treatment."
        ] + [
            f"The two estimates for {self._names[t]} disagree, by {gaps[t]:.1f} standard errors. "
            "The lasso has probably missed confounders: prefer the guard."
            for t in np.flatnonzero(gaps > np.maximum(_CRITICAL * noise, _LEAST_GAP))
        ]


@record
class DoubleSelectionResult(_WithGuard, SelectionResult):
    """Treatment effects from OLS with the controls that any equation selected."""

    def _details(self, alpha: float) -> Details:
        return Details(notes=[*self._guard_notes(), *super()._details(alpha).notes])


@record
class LikelihoodResult(_WithGuard):
    """Treatment effects on a logit's or Poisson regression's index."""

    _estimate: Maximum

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return odds ratios or, for counts, rate ratios, with their intervals."""
        label = {"coef": self._estimate.outcome.family.ratio}
        with np.errstate(over="ignore"):
            return np.exp(self._coefficients(alpha).iloc[:, [0, 4, 5]].rename(columns=label))

    @cached_property
    def _effects(self) -> list[Regression]:
        sample, design = self.model.sample, self._design
        assert isinstance(design, LikelihoodDesign)
        terms = {sample.terms[j] for j in sample.spans["d"]}
        if len(terms) > len(getattr(sample.recipes["d"], "variables", terms)):
            return []  # a term cannot move while the others stay fixed
        return marginal_effects(design, self._estimate)

    def marginal_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each treatment's average effect on the outcome's mean, with its inference.

        It is the mean slope or, for a treatment of zeros and ones, the mean change between them.
        Other treatments stay as they are, except that an arm is set against the base arm. The
        standard error also counts the sampling of the controls.
        """
        if not self._effects:
            raise ValueError(_SHARED)
        estimates = np.concatenate([fit.params for fit in self._effects])
        errors = np.concatenate([covariance(fit, self._cov_type).errors for fit in self._effects])
        table = coefficient_table(estimates, errors, self.df_resid, self._names, alpha)
        return table.rename(columns={"coef": "marginal effect"})

    def _details(self, alpha: float) -> Details:
        ratios, notes = frame_grid(self.ratios(alpha)), self._guard_notes()
        if not self._effects:
            return Details(grids=[ratios], notes=[*notes, _SHARED])
        return Details(grids=[ratios, frame_grid(self.marginal_effects(alpha))], notes=notes)

    def sensitivity(self, *arguments: object, **options: object) -> NoReturn:
        """Not available for a likelihood."""
        raise ValueError("sensitivity() is for least squares. Refit with es.PlugIn(c=...) instead.")

    plot_sensitivity = sensitivity
