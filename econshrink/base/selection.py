"""The results of double selection and of partialling out."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats
from econshrink.core.inference.regression import (
    Covariance,
    Regression,
    covariance,
    effective_clusters,
)
from econshrink.core.lasso.fit import Lassos
from econshrink.engine.lassos import LASSO, Fits
from econshrink.errors import DataError, check_between, listing
from econshrink.estimators.double_selection.guarded import WithGuard
from econshrink.report import plots
from econshrink.report.grid import Figure, Grid

from .inference import InferenceResult
from .penalties import describe, exact_loadings, penalty_levels, penalty_notes
from .result import Facts, dropped_columns, series


@dataclass(frozen=True, eq=False, repr=False)
class SelectionResult(InferenceResult):
    """Treatment effects after one lasso for the outcome and one for each treatment."""

    _lassos: Lassos
    _fits: Fits
    _cov_type: str | None
    _notes: list[str]
    _regress: Callable[[], Regression]
    _again: Callable[[Lassos], "SelectionResult"]  # the same estimator with other lassos

    @cached_property
    def _regression(self) -> Regression:
        return self._regress()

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

    def sensitivity(self, scales: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the estimates as every penalty is multiplied by each of `scales`.

        The loadings stay as fitted, so scale 1 is this result. By default the scale runs from no
        controls to all of them (scale 0) or, if there is no room for all, to half the rows.
        With several treatments, the index is scale and treatment.
        """
        design, lassos = self.model.sample.design, self._lassos
        levels = self.lam.to_numpy()
        weights = exact_loadings(design, lassos)

        def at(scale: float) -> SelectionResult:
            check_between("scales", scale, 0, closed=True)
            if scale == 0:
                everything = weights.min(axis=0) < np.inf
                if lassos.joint:
                    return self._again(
                        replace(
                            lassos,
                            weights=weights + np.inf,
                            rules=(1.0,) * len(levels),
                            keep=everything,
                        )
                    )
            return self._again(
                replace(lassos, weights=weights, rules=tuple(map(float, levels * scale)))
            )

        results = {float(s): at(s) for s in ([] if scales is None else np.ravel(scales))}
        if scales is None:
            room = (self.nobs - design.absorbed) / 2
            with suppress(DataError):  # low penalties may reproduce the treatment
                for scale in 2 ** (np.arange(60) / 2):
                    results[scale] = at(scale)
                    if not results[scale].selection.any(axis=None):
                        break
                for scale in 2 ** -(np.arange(1, 13) / 2):
                    if len((result := at(scale)).selected) > room:
                        break
                    results[scale] = result
                if self.n_candidates < 1.5 * room:
                    results[0.0] = at(0.0)
        tables = {
            s: r._coefficients(alpha).assign(selected=len(r.selected))
            for s, r in sorted(results.items(), reverse=True)
        }
        table = pd.concat(tables, names=["scale", "treatment"])
        return table.droplevel(1) if len(self._names) == 1 else table

    def plot_sensitivity(
        self, ax: Any = None, *, name: Hashable = None, alpha: float = 0.05
    ) -> Any:
        """Draw `sensitivity()` for one treatment, by default the first."""
        table, name = self.sensitivity(alpha=alpha), self._names[0] if name is None else name
        if name not in self._names:
            raise ValueError(f"{name!r} is not among the treatments, {listing(self._names)}.")
        return plots.sensitivity(
            ax, table.xs(name, level=1) if len(self._names) > 1 else table, name, alpha
        )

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


@dataclass(frozen=True, eq=False, repr=False)
class DoubleSelectionResult(WithGuard, SelectionResult):
    """Treatment effects from OLS with the controls that any equation selected."""
