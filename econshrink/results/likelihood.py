"""The result of double selection for a binary or count outcome."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..engine.jit import Floats
from ..methods.regression import Covariance
from .base import Facts, series
from .bootstrap import frame_grid
from .effects import EffectResult
from .grid import Grid
from .guard import WithGuard
from .inference import coefficient_table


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

    def marginal_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each treatment's average effect on the outcome's mean, with its inference.

        It is the mean slope or, for a treatment of zeros and ones, the mean change between them.
        The standard error also counts the sampling of the controls.
        """
        estimates, found = zip(*self._marginal(), strict=True)
        errors = np.sqrt([each.matrix[0, 0] for each in found])
        table = coefficient_table(np.array(estimates), errors, self.df_resid, self._names, alpha)
        return table.rename(columns={"coef": "marginal effect"})

    def _details(self, alpha: float) -> tuple[Facts, list[Grid], list[str]]:
        facts, _, notes = super()._details(alpha)
        grids = [frame_grid(self.ratios(alpha)), frame_grid(self.marginal_effects(alpha))]
        return facts, grids, notes

    def sensitivity(self, *arguments: object, **options: object) -> None:
        """Not available for a likelihood."""
        raise ValueError("sensitivity() is for least squares. Refit with es.PlugIn(c=...) instead.")

    plot_sensitivity = sensitivity
