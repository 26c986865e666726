"""The result of a lasso for the outcome and one for each treatment, and its sensitivity."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from econshrink.arrays import Flags, Ints, record
from econshrink.core.design.resample import Resample
from econshrink.core.inference.after_lassos import AfterLassos
from econshrink.errors import DataError, check_between, listing
from econshrink.report import plots

from .guarded import GuardedResult
from .inference import Details

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEAVIER, _LIGHTER = 2 ** (np.arange(60) / 2), 2 ** -(np.arange(1, 13) / 2)  # the default scales
_MOST_SELECTED, _MOST_FOR_ALL = 1 / 2, 3 / 4  # shares of the rows that they may spend on controls
_LISTED = 12  # names in a note


@record
class SelectionResult(GuardedResult):
    """Treatment effects after one lasso for the outcome and one for each treatment."""

    _method: AfterLassos

    def _in_use(self) -> tuple[Flags, Ints]:
        fit = self._estimate.lassos[0]  # it has been through the columns already
        return fit.candidates, fit.twin

    def _at(self, scale: float) -> Self:
        check_between("scales", scale, 0, closed=True)
        method = replace(self._method.rescaled(self._estimate.lassos, scale), guard=False)
        return replace(self, _method=method, _estimate=method.estimate(Resample(self._design)))

    def sensitivity(self, scales: ArrayLike | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the estimates as every penalty is multiplied by each of `scales`.

        They are unguarded, and the loadings stay as fitted, so scale 1 is the published estimate.
        By default the scale runs from no controls to all of them (scale 0) or, if there is no room
        for all, to half the rows. With several treatments, the index is scale and treatment.

        A guarded result adds its own row, which has no scale, where its number of controls puts it.
        The column `fit` then marks that row as "default", and scale 1 as "published".
        """
        if scales is not None and not np.size(scales):
            raise ValueError("scales must be one or more numbers.")
        results = {float(s): self._at(s) for s in ([] if scales is None else np.ravel(scales))}
        if scales is None:
            rows = self.nobs - self._design.absorbed
            with suppress(DataError):  # low penalties may reproduce the treatment
                for scale in _HEAVIER:
                    results[scale] = self._at(scale)
                    if not results[scale].selection.any(axis=None):
                        break
                for scale in _LIGHTER:
                    if len((result := self._at(scale)).selected) > _MOST_SELECTED * rows:
                        break
                    results[scale] = result
                if self.n_candidates < _MOST_FOR_ALL * rows:
                    results[0.0] = self._at(0.0)
        ordered = sorted(results.items(), reverse=True)
        tables = {s: r._coefficients(alpha).assign(selected=len(r.selected)) for s, r in ordered}
        table = pd.concat(tables, names=["scale", "treatment"])
        if self._method.guard:
            own = self._coefficients(alpha).assign(selected=len(self.selected), fit="default")
            table["fit"] = np.where(table.index.get_level_values(0) == 1, "published", "")
            place = int((table.selected <= len(self.selected)).cummin().sum())
            own = pd.concat({np.nan: own}, names=table.index.names)
            table = pd.concat([table.iloc[:place], own, table.iloc[place:]])
        return table.droplevel(1) if len(self._names) == 1 else table

    def plot_sensitivity(
        self, ax: Axes | None = None, *, name: Hashable = None, alpha: float = 0.05
    ) -> Axes:
        """Draw `sensitivity()` for one treatment, by default the first."""
        table, name = self.sensitivity(alpha=alpha), self._names[0] if name is None else name
        if name not in self._names:
            raise ValueError(f"{name!r} is not among the treatments, {listing(self._names)}.")
        table = table.xs(name, level=1) if len(self._names) > 1 else table
        return plots.sensitivity(ax, table, name, alpha)

    def _details(self, alpha: float) -> Details:
        notes = [
            f"Selected for {fit.name}: {listing(self._design.named(fit.selected), _LISTED)}."
            for fit in self._estimate.selections
            if fit.selected.any()
        ]
        if not self.selected:
            notes.append(
                "No control was selected: none predicts the outcome or a treatment strongly "
                "enough. The estimate is that of OLS without the candidates."
            )
        return super()._details(alpha).plus(notes=notes)
