"""The results of double selection, which show the guarded estimate beside the published one."""

from dataclasses import replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
import pandas as pd

from econshrink.arrays import record
from econshrink.base.inference import Details, InferenceResult
from econshrink.base.selection import SelectionResult
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.equation import union
from econshrink.data.changes import changes
from econshrink.errors import ConvergenceError, DataError, NoEstimate
from econshrink.report.frames import frame_grid

from .likelihood import LikelihoodSelection, Maximum
from .marginal import MarginalEffects
from .method import DoubleSelection

_CRITICAL, _LEAST_GAP = 2, 1  # Hausman's contrast at 5%, but no gap under one standard error counts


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

    _method: LikelihoodSelection
    _estimate: Maximum

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return odds ratios or, for counts, rate ratios, with their intervals."""
        label = {"coef": self._estimate.design.family.ratio}
        with np.errstate(over="ignore"):
            return np.exp(self._coefficients(alpha).iloc[:, [0, 4, 5]].rename(columns=label))

    @cached_property
    def _marginal(self) -> InferenceResult | str:
        found, left_out = changes(self.model.sample)
        if not found:
            return " ".join(left_out)
        method = MarginalEffects(fit=self._method, changes=list(found.values()), left_out=left_out)
        try:
            estimate = method.after(self._estimate)
        except NoEstimate as error:
            return str(error)
        model = self.model._reporting(list(found))
        return InferenceResult(
            model=model, _method=method, _estimate=estimate, _cov_type=self._cov_type
        )

    def marginal_effects(self) -> InferenceResult:
        """Return each treatment's average effect on the outcome's mean, as an inference result.

        It is the mean slope or, for a treatment of zeros and ones, the mean change between them.
        Every term that a formula makes from the treatment moves with it, in `always` and among the
        controls too. Other treatments stay as they are, except that an arm is set against the base
        arm. The standard error also counts the sampling of the controls.
        """
        if isinstance(self._marginal, str):
            raise DataError(self._marginal)
        return self._marginal

    def _details(self, alpha: float) -> Details:
        ratios, notes, marginal = (
            frame_grid(self.ratios(alpha)),
            self._guard_notes(),
            self._marginal,
        )
        if isinstance(marginal, str):
            return Details(grids=[ratios], notes=[*notes, marginal])
        table = marginal._coefficients(alpha).rename(columns={"coef": "marginal effect"})
        notes += [note for note in marginal._estimate.notes if note not in self._estimate.notes]
        return Details(grids=[ratios, frame_grid(table)], notes=notes)

    def sensitivity(self, *arguments: object, **options: object) -> NoReturn:
        """Not available for a likelihood."""
        raise ValueError("sensitivity() is for least squares. Refit with es.PlugIn(c=...) instead.")

    plot_sensitivity = sensitivity
