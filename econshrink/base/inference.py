"""Standard errors, intervals and tests for the targets of a regression after selection."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats
from econshrink.core.inference.regression import Covariance
from econshrink.core.inference.simultaneous import critical_value, romano_wolf
from econshrink.errors import check_between
from econshrink.report.grid import Grid

from .bootstrap import frame_grid
from .result import Facts, Result, make_summary, name_index, series

if TYPE_CHECKING:
    from econshrink.report.summary import Summary

FEW_CLUSTERS = 20


def coefficient_table(
    estimates: Floats, errors: Floats, df: float, names: list[Hashable], alpha: float
) -> pd.DataFrame:
    """Estimates with their standard errors, t tests and intervals."""
    from scipy.special import stdtr, stdtrit

    check_between("alpha", alpha, 0, 1)
    t, half = estimates / errors, stdtrit(df, 1 - alpha / 2) * errors
    values = [estimates, errors, t, 2 * stdtr(df, -np.abs(t)), estimates - half, estimates + half]
    labels = ["coef", "std err", "t", "P>|t|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return pd.DataFrame(np.transpose(values), name_index(names), name_index(labels))


@dataclass(frozen=True, eq=False, repr=False)
class InferenceResult(Result):
    """Estimates whose standard errors allow for the selection that came before."""

    _names: list[Hashable]
    _estimates: Floats

    @abstractmethod
    def _estimate_covariance(self) -> Covariance: ...

    @abstractmethod
    def _effective_clusters(self) -> float: ...

    @abstractmethod
    def _details(self, alpha: float) -> tuple[Facts, list[Grid], list[str]]:
        """The method's own part of the summary."""

    @property
    @abstractmethod
    def selection(self) -> pd.DataFrame:
        """Which equation chose which column: a row for each of `selected`, a column for each."""

    @cached_property
    def _covariance(self) -> Covariance:
        return self._estimate_covariance()

    @cached_property
    def _errors(self) -> Floats:
        return np.sqrt(self._covariance.matrix.diagonal())

    @property
    def params(self) -> pd.Series:
        """The estimated effects, in the data's units."""
        return series(self._estimates, self._names)

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return series(self._errors, self._names)

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return series(self._estimates / self._errors, self._names)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from the t distribution with `df_resid` degrees of freedom."""
        return self._coefficients(0.05).iloc[:, 3].rename(None)

    @property
    def cov_type(self) -> str:
        """The covariance estimator that was used."""
        return self._covariance.kind

    @property
    def df_resid(self) -> float:
        """Degrees of freedom for tests: the residual ones, or the clusters less one."""
        return self._covariance.df

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of `params`."""
        index = self.params.index
        return pd.DataFrame(self._joint(), index, index, copy=True)

    def _joint(self) -> Floats:
        return self._covariance.matrix

    def adjusted_pvalues(
        self, method: str = "romano-wolf", *, reps: int = 10_000, seed: int = 0
    ) -> pd.Series:
        """Return p-values that allow for testing all the targets.

        "romano-wolf" steps down through the multiplier bootstrap's largest t statistic. Any
        method of statsmodels' `multipletests`, such as "holm" or "fdr_bh", may be named instead.
        """
        from statsmodels.stats.multitest import multipletests

        if method != "romano-wolf":
            if (reps, seed) != (10_000, 0):
                raise ValueError("reps and seed are for method='romano-wolf'.")
            return series(multipletests(self.pvalues, method=method)[1], self._names)
        adjusted = romano_wolf(
            self._estimates / self._errors, self._joint(), self.df_resid, reps, seed
        )
        return series(np.maximum(adjusted, self.pvalues.to_numpy()), self._names)

    def conf_int(
        self, alpha: float = 0.05, *, simultaneous: bool = False, reps: int = 10_000, seed: int = 0
    ) -> pd.DataFrame:
        """Return the bounds of 1 - alpha confidence intervals.

        If `simultaneous`, they cover all targets at once, by `reps` multiplier draws.
        """
        from scipy.special import stdtrit

        check_between("alpha", alpha, 0, 1)
        critical = stdtrit(self.df_resid, 1 - alpha / 2)
        if simultaneous and len(self._names) > 1:
            critical = max(
                critical, critical_value(self._joint(), self.df_resid, alpha, reps, seed)
            )
        elif not simultaneous and (reps, seed) != (10_000, 0):
            raise ValueError("reps and seed are for simultaneous=True.")
        half = critical * self._errors
        return pd.DataFrame(
            np.c_[self._estimates - half, self._estimates + half], self.params.index
        )

    def t_test(self, restrictions: Any) -> Any:
        """Test linear restrictions one at a time, and return statsmodels' ContrastResults.

        Give text such as ``"d1 = d2, d1 = 0.5"``, a matrix R, or a pair (R, q) for ``R b = q``.
        """
        from statsmodels.stats.contrast import ContrastResults

        matrix, values = self._restrictions(restrictions)
        effect = matrix @ self._estimates
        error = np.sqrt(np.diag(matrix @ self._joint() @ matrix.T))
        return ContrastResults(
            effect=effect, t=(effect - values) / error, sd=error, df_denom=self.df_resid
        )

    def wald_test(self, restrictions: Any = None) -> Any:
        """Test linear restrictions jointly by an F test; by default, that all effects are zero."""
        from statsmodels.stats.contrast import ContrastResults

        everything = np.eye(len(self._names))
        matrix, values = self._restrictions(everything if restrictions is None else restrictions)
        variance = matrix @ self._joint() @ matrix.T
        error = np.sqrt(np.diag(variance))
        correlation, gap = (
            variance / np.outer(error, error),
            (matrix @ self._estimates - values) / error,
        )
        if np.linalg.matrix_rank(correlation, 1e-10) < len(gap):
            raise ValueError("The restrictions are redundant, or too many for so few clusters.")
        statistic = float(gap @ np.linalg.solve(correlation, gap)) / len(gap)
        return ContrastResults(F=statistic, df_denom=self.df_resid, df_num=len(gap))

    def _restrictions(self, given: Any) -> tuple[Floats, Floats]:
        if isinstance(given, str) or (
            isinstance(given, list) and all(isinstance(g, str) for g in given)
        ):
            from formulaic.errors import FormulaicError
            from formulaic.utils.constraints import LinearConstraints

            names = [str(name) for name in self._names]
            parts = [given] if isinstance(given, str) else given
            text = ", ".join(f"`{part}`" if part in names else part for part in parts)
            try:
                parsed = LinearConstraints.from_spec(text, variable_names=names)
            except (FormulaicError, KeyError) as error:
                raise ValueError(
                    f"Cannot read {text!r} as restrictions on {names}: {error}"
                ) from None
            given = parsed.constraint_matrix, parsed.constraint_values
        matrix, values = given if isinstance(given, tuple) else (given, 0.0)
        matrix = np.atleast_2d(np.asarray(matrix, float))
        if matrix.shape[1] != len(self._names):
            raise ValueError(f"Each restriction needs {len(self._names)} coefficients.")
        return matrix, np.broadcast_to(np.asarray(values, float).ravel(), len(matrix))

    def _coefficients(self, alpha: float) -> pd.DataFrame:
        return coefficient_table(self._estimates, self._errors, self.df_resid, self._names, alpha)

    def _first_notes(self) -> list[str]:
        return []

    def _summary_rows(self, alpha: float) -> pd.DataFrame:
        return self._coefficients(alpha)

    def summary(self, alpha: float = 0.05) -> "Summary":
        """Return a statsmodels Summary, which renders as text, HTML, LaTeX and CSV."""
        facts, grids, notes = self._details(alpha)
        facts = [*self._sample_facts(), *facts, ("Covariance", self.cov_type)]
        facts.append(("Df for tests", f"{self.df_resid:,.0f}"))
        notes = [*self._first_notes(), *notes, *self._covariance.notes]
        if self.n_clusters and (effective := self._effective_clusters()) < FEW_CLUSTERS:
            notes.append(
                f"The effective number of clusters is small: {effective:.1f} of "
                f"{min(self.n_clusters):,}. With so few clusters, tests may reject too often."
            )
        grids = [frame_grid(self._summary_rows(alpha)), *grids]
        return make_summary(self.title, facts, grids, notes + self._sample_notes())

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return self._coefficients(0.05).set_axis(["b", "se", "t", "p", "ci95l", "ci95u"], axis=1)

    @property
    def __maketables_depvar__(self) -> str:
        return self.model.endog_names

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self.model.sample.role_names.get("absorb", [])) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        return {
            "vcov_type": self.cov_type,
            "clustervar": self.model.sample.role_names.get("cluster"),
        }

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "Candidates", "Selected"]

    def __maketables_stat__(self, key: str) -> Any:
        known = {"N": self.nobs, "Candidates": self.n_candidates, "Selected": len(self.selected)}
        return known.get(key)
