"""The result of double selection for a binary or count outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from econshrink.arrays import Floats
from econshrink.base.bootstrap import frame_grid
from econshrink.base.inference import coefficient_table
from econshrink.base.result import Facts, series
from econshrink.core.inference.regression import Covariance
from econshrink.estimators.sample_split.result import EffectResult
from econshrink.report.grid import Grid

from .guarded import WithGuard

_SHARED = "There are no marginal effects: the treatment's terms share a variable."


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodResult(WithGuard, EffectResult):
    """Treatment effects on a logit's or Poisson regression's index."""

    _levels: Floats
    _marginal: Callable[[], list[tuple[float, Covariance]]]

    @property
    def lam(self) -> pd.Series:
        """Each equation's penalty level."""
        return series(self._levels, self.model.sample.named(self._findings.equations))

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return odds ratios or, for counts, rate ratios, with their intervals."""
        outcome = self.model.sample.design.outcome
        label = "odds ratio" if outcome and outcome.binomial else "rate ratio"
        table = self._coefficients(alpha).iloc[:, [0, 4, 5]].rename(columns={"coef": label})
        return table.map(lambda value: np.inf if value > 709 else np.exp(value))

    @cached_property
    def _effects(self) -> list[tuple[float, Covariance]]:
        return self._marginal()

    def marginal_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each treatment's average effect on the outcome's mean, with its inference.

        It is the mean slope or, for a treatment of zeros and ones, the mean change between them.
        Other treatments stay as they are, except that an arm is set against the base arm. The
        standard error also counts the sampling of the controls.
        """
        if not self._effects:
            raise ValueError(_SHARED)
        estimates, found = zip(*self._effects, strict=True)
        errors = np.sqrt([each.matrix[0, 0] for each in found])
        table = coefficient_table(np.array(estimates), errors, self.df_resid, self._names, alpha)
        return table.rename(columns={"coef": "marginal effect"})

    def _details(self, alpha: float) -> tuple[Facts, list[Grid], list[str]]:
        facts, _, notes = super()._details(alpha)
        if not self._effects:
            return facts, [frame_grid(self.ratios(alpha))], [_SHARED, *notes]
        grids = [frame_grid(self.ratios(alpha)), frame_grid(self.marginal_effects(alpha))]
        return facts, grids, notes

    def sensitivity(self, *arguments: object, **options: object) -> None:
        """Not available for a likelihood."""
        raise ValueError("sensitivity() is for least squares. Refit with es.PlugIn(c=...) instead.")

    plot_sensitivity = sensitivity
