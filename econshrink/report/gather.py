"""Reads the results that users set side by side: ours, statsmodels' and linearmodels'."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd


class Described(ABC):
    """One of our regressions, which can say more of itself at the foot of a table."""

    @abstractmethod
    def _footer(self) -> tuple[dict[str, str], list[str]]:
        """Facts by their label, and the names of the absorbed effects."""


def by_heading(results: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Give each result a heading: its key, or (1), (2), ..."""
    if hasattr(results, "params"):
        results = [results]
    if not isinstance(results, Mapping):
        results = {f"({i})": fit for i, fit in enumerate(results, 1)}
    if not results:
        raise ValueError("There are no results to show.")
    for fit in results.values():
        if not hasattr(fit, "params"):
            raise ValueError(f"A {type(fit).__name__} is not a result: did you forget .fit()?")
        if np.ndim(fit.params) != 1:
            raise ValueError("This result has several equations. Use its own summary().")
    return {str(heading): fit for heading, fit in results.items()}


def has_errors(fit: Any) -> bool:
    """Whether a result has valid standard errors; a penalized fit's bootstrap has only spreads."""
    return (hasattr(fit, "bse") or hasattr(fit, "std_errors")) and not getattr(fit, "_refusal", "")


def named(fit: Any, attribute: str) -> pd.Series:
    """Return a statistic by name. A statsmodels model given arrays returns bare arrays."""
    if attribute == "bse" and not hasattr(fit, "bse"):
        attribute = "std_errors"
    values = getattr(fit, attribute)
    return values if isinstance(values, pd.Series) else pd.Series(values, fit.model.exog_names)
