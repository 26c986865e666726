"""Results of the estimators that work from scores or from splits."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Floats, Ints
from econshrink.base.inference import InferenceResult
from econshrink.base.result import Facts, series, surveyed_drops
from econshrink.core.inference.regression import Covariance
from econshrink.errors import check_between
from econshrink.report.grid import Grid

from .method import Splits


@dataclass(frozen=True, eq=False)
class Findings:
    """What an estimator found besides its estimates."""

    covariance: Covariance
    equations: Ints  # each selection's target
    chosen: Flags  # by equation and column
    facts: Facts
    notes: list[str] = field(default_factory=list)
    influence: Floats | None = None
    effective_clusters: float = np.inf
    used: Ints | None = None  # the columns in use, if not just those chosen


@dataclass(frozen=True, eq=False, repr=False)
class EffectResult(InferenceResult):
    """Estimates from orthogonal scores."""

    _findings: Findings

    def _estimate_covariance(self) -> Covariance:
        return self._findings.covariance

    def _effective_clusters(self) -> float:
        return self._findings.effective_clusters

    def _influence(self) -> Floats | None:
        return self._findings.influence

    @property
    def _used(self) -> Ints:
        found = self._findings
        return np.flatnonzero(found.chosen.any(axis=0)) if found.used is None else found.used

    @property
    def selected(self) -> list[Hashable]:
        """The candidates in use, in any equation, fold or split."""
        return self.model.sample.named(self._used)

    @property
    def selection(self) -> pd.DataFrame:
        """Which equation chose which column: a row for each of `selected`, a column for each."""
        chosen, names = self._findings.chosen, self.model.sample.named(self._findings.equations)
        return pd.DataFrame(chosen[:, self._used].T, self.selected, names)

    @cached_property
    def _dropped(self) -> dict[Hashable, str]:
        return surveyed_drops(self.model.sample)

    @property
    def dropped(self) -> dict[Hashable, str]:
        """Columns that could carry no information, each with the reason."""
        return dict(self._dropped)

    def _details(self, alpha: float) -> tuple[Facts, list[Grid], list[str]]:
        counts = [("Candidates", f"{self.n_candidates:,}"), ("Selected", f"{len(self.selected):,}")]
        return counts + self._findings.facts, [], list(self._findings.notes)


@dataclass(frozen=True, eq=False, repr=False)
class SplitResult(EffectResult):
    """Inference combined over sample splits.

    With several splits, `pvalues` and `conf_int` follow the combining rule, and `bse` is the
    standard error that the 95% interval implies. `t_test` and `wald_test` use that.
    """

    _splits: Splits

    @property
    def pvalues(self) -> pd.Series:
        """Twice the median p-value; for selected coefficients, adjusted for their number."""
        return series(self._splits.pvalues(), self._names)

    def conf_int(self, alpha: float = 0.05, **simultaneous: Any) -> pd.DataFrame:
        """Return the values that the combined test does not reject at level alpha."""
        check_between("alpha", alpha, 0, 1)
        if simultaneous.pop("simultaneous", False) and self.model.sample.spans.get("d"):
            alpha /= len(self._names)  # Bonferroni, as splits have no joint scores
        if simultaneous:
            raise TypeError(
                f"Sample splitting draws no multipliers, so it takes no {list(simultaneous)}."
            )
        return pd.DataFrame(self._splits.bounds(alpha), self.params.index)

    def _coefficients(self, alpha: float) -> pd.DataFrame:
        table = super()._coefficients(alpha)
        table.iloc[:, 3:] = np.c_[self.pvalues, self.conf_int(alpha)]
        return table

    def _summary_rows(self, alpha: float) -> pd.DataFrame:
        table = self._coefficients(alpha)
        return table[np.isfinite(table["std err"])]

    def _refusal(self) -> str:
        if self.model.sample.spans.get("d"):
            return ""
        return "Bootstrap intervals for selected coefficients are invalid: use the result's own."

    def _joint(self) -> Floats:
        if not self.model.sample.spans.get("d"):
            raise ValueError(
                "The splits select different models, so their coefficients have no joint "
                "covariance. `pvalues` already allow for multiple testing; or use DebiasedLasso."
            )
        return super()._joint()
