"""Shows the guarded estimate beside the published one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from econshrink.base.inference import InferenceResult
from econshrink.errors import ConvergenceError, DataError


@dataclass(frozen=True, eq=False, repr=False)
class WithGuard(InferenceResult):
    """A double selection, which can be redone with the guard."""

    _guard: Callable[[], Any] | None = field(kw_only=True)  # None if this is the guarded fit

    @cached_property
    def guarded(self) -> Self:
        """The same fit with ``guard=True``."""
        return self._guard() if self._guard else self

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

    def _first_notes(self) -> list[str]:
        other = self._comparison
        if isinstance(other, str):
            return [other]
        if other is self:
            added = int((~self.selection.any(axis=1)).sum())
            return [f"The guard added {added:,} more predictors of the treatment."]
        added = len(other.selected) - len(self.selected)
        # Hausman's contrast, but never for a gap under one standard error.
        gaps = np.abs(other._estimates - self._estimates) / self._errors
        noise = np.sqrt(np.maximum((other._errors / self._errors) ** 2 - 1, 0))
        return [
            f"The guarded estimate controls for {added:,} more predictors of the treatment."
        ] + [
            f"The two estimates for {self._names[t]} disagree, by {gaps[t]:.1f} standard errors. "
            "The lasso has probably missed confounders: prefer the guard."
            for t in np.flatnonzero(gaps > np.maximum(2 * noise, 1))
        ]
