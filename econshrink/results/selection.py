"""The result of double selection."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..engine.jit import Floats
from ..engine.lassos import LASSO, Fits
from ..errors import listing
from ..methods.regression import Covariance, Regression, covariance, effective_clusters, regress
from ..methods.selection import Lassos
from .base import Facts, dropped_columns, series
from .grid import Figure, Grid
from .inference import InferenceResult
from .penalties import describe, penalty_levels, penalty_notes


@dataclass(frozen=True, eq=False, repr=False)
class DoubleSelectionResult(InferenceResult):
    """Treatment effects from OLS with the controls that any equation selected."""

    _lassos: Lassos
    _fits: Fits
    _cov_type: str | None
    _notes: list[str]

    @cached_property
    def _regression(self) -> Regression:
        targets, controls = self._lassos.targets, np.flatnonzero(self._fits.union[0])
        return regress(self.model.sample.design, targets[0], targets[1:], controls)

    def _estimate_covariance(self) -> Covariance:
        return covariance(self._regression, self._cov_type)

    def _effective_clusters(self) -> float:
        return effective_clusters(self._regression)

    def _influence(self) -> Floats:
        return self._regression.influence

    @property
    def selected(self) -> list[Hashable]:
        """The candidates in the final regression, in their original order."""
        return self.model.sample.named(np.flatnonzero(self._fits.union[0]))

    @property
    def selection(self) -> pd.DataFrame:
        """Which equation chose which column: a row for each of `selected`, a column for each."""
        chosen = self._fits.coef[0, LASSO][:, self._fits.union[0]] != 0
        return pd.DataFrame(chosen.T, self.selected, self.model.sample.named(self._lassos.targets))

    @property
    def lam(self) -> pd.Series:
        """Each equation's penalty level."""
        sample = self.model.sample
        levels = penalty_levels(sample.design, self._lassos, self._fits)
        return series(levels, sample.named(self._lassos.targets))

    @property
    def dropped(self) -> dict[Hashable, str]:
        """Columns that could carry no information, each with the reason."""
        used = self._fits.loadings.min(axis=0) < np.inf
        return dropped_columns(self.model.sample, self._fits.twin, used)

    def _details(self, alpha: float) -> tuple[Facts, list[Grid], list[str]]:
        sample, selection, lassos = self.model.sample, self.selection, self._lassos
        facts = [("Candidates", f"{self.n_candidates:,}"), ("Selected", f"{len(selection):,}")]
        facts += [("Always included", f"{len(sample.unpenalized) - sample.intercept}")] * (
            "always" in sample.recipes
        )
        facts.append(("Selector", "square-root lasso" if lassos.root else "lasso"))
        rows, notes = [], []
        for e, (name, level) in enumerate(self.lam.items()):
            chosen = selection.index[selection.iloc[:, e]]
            rule = describe(lassos.rules[e], sample.design.dependence)
            counts = self._fits.state["candidates"][0, e], len(chosen)
            rows.append(
                (str(name), rule, Figure(f"{level:.4g}"), *(Figure(f"{c:,}") for c in counts))
            )
            if len(chosen):
                notes.append(f"Selected for {name}: {listing(chosen, 12)}.")
        if selection.empty:
            notes.append(
                "No control was selected: none predicts the outcome or a treatment strongly "
                "enough. The estimate is that of OLS without the candidates."
            )
        header = ("Equation", "Penalty", "lam", "Candidates", "Selected")
        return (
            facts,
            [Grid([header], [rows], "llrrr")],
            notes + self._notes + penalty_notes(sample, lassos, self._fits),
        )
