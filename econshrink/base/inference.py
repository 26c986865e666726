"""Standard errors, intervals and tests for the targets of a regression after selection."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints, record
from econshrink.core.design.resample import Resample
from econshrink.core.inference.covariance import Covariance, check_cov_type
from econshrink.core.inference.estimate import Estimate, Method
from econshrink.core.inference.simultaneous import pointwise_level, romano_wolf
from econshrink.core.inference.t_tests import Tests, usual_tests
from econshrink.core.inference.wild import Weights, default_weights, wild_bootstrap
from econshrink.core.lasso.equation import Selection
from econshrink.data.options import Restrictions, Values, by_name, read_restrictions
from econshrink.errors import check_between, check_choice, listing, warn
from econshrink.report import frames
from econshrink.report.frames import frame_grid, make_summary, series
from econshrink.report.grid import Grid

from .cautions import covariance_cautions
from .equations import by_equation_name, equation_grid, remarks, typical_lam
from .model import Model
from .result import Result
from .wild import WildTest

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults

    from econshrink.report.summary import Summary

_REPS = 10_000  # multiplier draws, which put a 95% critical value within about 0.02


@record
class Details:
    """What one kind of result adds to the summary."""

    facts: Sequence[tuple[str, str]] = ()
    grids: Sequence[Grid] = ()
    notes: Sequence[str] = ()

    def plus(self, **more: Sequence[Any]) -> Details:
        return Details(**{name: [*own, *more.get(name, ())] for name, own in vars(self).items()})


@record
class InferenceResult(Result):
    """Estimates whose standard errors allow for the selection that came before.

    Every estimator of an effect returns one, or a subclass with further members.
    """

    _estimate: Estimate
    _cov_type: str | None
    _tested_on: ClassVar[str] = ""  # for cautions, if the tests see only a part of the sample

    @classmethod
    def _of(cls, model: Model, method: Method[Any], cov_type: str | None) -> Self:
        """Run a method on a model's sample, and warn of whatever deserves a look."""
        design = model.sample.design
        check_cov_type(cov_type, design.dependence)
        estimate = method.estimate(Resample(design))
        result = cls(model=model, _method=method, _estimate=estimate, _cov_type=cov_type)
        for caution in result._warnings():
            warn(caution)
        return result

    @cached_property
    def _covariance(self) -> Covariance:
        return self._estimate.covariance(self._cov_type)

    @cached_property
    def _tests(self) -> Tests:
        return self._tests_of(None)

    def _tests_of(self, restrictions: Floats | None) -> Tests:
        """Those of each coefficient, or of each row of some restrictions."""
        return usual_tests(self._estimate.params, self._covariance, restrictions)

    def _under(self, restrictions: Floats, values: Floats) -> tuple[Floats, Covariance]:
        """How far the estimates lie from a joint null, and the covariance that tests it."""
        return restrictions @ self._estimate.params - values, self._covariance

    def _influence(self) -> Floats | None:
        return self._estimate.influence

    def _df(self) -> Floats:
        found = self._estimate.covariance(None) if self._cov_type else self._covariance
        return found.freedom.each

    @property
    def _names(self) -> list[Hashable]:
        return self.model.exog_names

    @property
    def _targets(self) -> Ints:
        """The outcome, the treatments and any binary instrument."""
        return np.flatnonzero(~self.model.sample.candidates)

    @cached_property
    def _equations(self) -> dict[Hashable, list[Selection]]:
        return by_equation_name(self._estimate.selections)

    @property
    def selection(self) -> pd.DataFrame:
        """Which equation chose which column: a row for each of `selected`, a column for each.

        With folds or splits, a column counts if any of them chose it.
        """
        used, targets = self._estimate.selected, self._targets
        chosen = np.zeros((len(targets), len(used)), bool)
        for fit in self._estimate.selections:
            if fit.target < len(targets):
                chosen[fit.target] |= fit.selected
        return pd.DataFrame(chosen[:, used].T, self.selected, self.model.sample.named(targets))

    @property
    def lam(self) -> pd.Series:
        """Each equation's penalty level; the median over any folds, arms and splits.

        It is NaN for an equation that had no lasso.
        """
        levels = dict.fromkeys(self.model.sample.named(self._targets), np.nan)
        levels |= {name: typical_lam(fits) for name, fits in self._equations.items()}
        return series(np.array(list(levels.values())), list(levels))

    @property
    def tuning(self) -> pd.DataFrame | None:
        """What each equation's tuning rule tried: `lam`, its `score` (lower is better) and `se`.

        The index is the equation, and `fit` numbers its folds or splits. None if nothing was tuned.
        """
        tables = [
            frames.tuning_table(fit.tuning).assign(fit=k, equation=[name] * len(fit.tuning.lams))
            for name, fits in self._equations.items()
            for k, fit in enumerate(fits)
            if fit.tuning
        ]
        return pd.concat(tables).set_index("equation") if tables else None

    @property
    def resid(self) -> pd.Series:
        """The outcome less its fitted value, in the data's units, for each row of the sample.

        With cross-fitting the fit is out of fold, and the residual is the mean over splits.
        """
        return self.model.sample.by_row(self._estimate.residual)

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return series(self._covariance.errors, self._names)

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return series(self._estimate.params / self._covariance.errors, self._names)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from the t distribution with `df_tests` degrees of freedom."""
        return series(self._tests.pvalues(), self._names)

    @property
    def cov_type(self) -> str:
        """The covariance estimator that was used."""
        return self._covariance.kind

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom, or the clusters less one."""
        return self._covariance.freedom.usual

    @property
    def df_tests(self) -> pd.Series:
        """Each coefficient's degrees of freedom, for its p-value and its interval.

        They are below `df_resid` where few clusters or rows carry its information (Bell and
        McCaffrey, 2002), and zero if one alone does.
        """
        return series(self._tests.df, self._names)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of `params`."""
        index = self.params.index
        return pd.DataFrame(self._joint().matrix, index, index, copy=True)

    def _joint(self) -> Covariance:
        return self._covariance

    def adjusted_pvalues(
        self, method: str = "romano-wolf", *, reps: int = _REPS, seed: int = 0
    ) -> pd.Series:
        """Return p-values that allow for testing all the targets.

        "romano-wolf" steps down through the multiplier bootstrap's largest t statistic. Any
        method of statsmodels' `multipletests`, such as "holm" or "fdr_bh", may be named instead.
        """
        from statsmodels.stats.multitest import multipletests

        if method != "romano-wolf":
            if (reps, seed) != (_REPS, 0):
                raise ValueError("reps and seed are for method='romano-wolf'.")
            return series(multipletests(self.pvalues, method=method)[1], self._names)
        matrix = self._joint().matrix
        return series(romano_wolf(self.pvalues.to_numpy(), matrix, reps, seed), self._names)

    def conf_int(
        self, alpha: float = 0.05, *, simultaneous: bool = False, reps: int = _REPS, seed: int = 0
    ) -> pd.DataFrame:
        """Return the bounds of 1 - alpha confidence intervals.

        If `simultaneous`, they cover all targets at once, by `reps` multiplier draws.
        """
        check_between("alpha", alpha, 0, 1)
        if simultaneous and len(self._names) > 1:
            alpha = pointwise_level(self._joint().matrix, alpha, reps, seed)
        elif not simultaneous and (reps, seed) != (_REPS, 0):
            raise ValueError("reps and seed are for simultaneous=True.")
        return pd.DataFrame(self._tests.bounds(alpha), self.params.index)

    def t_test(self, restrictions: Restrictions) -> ContrastResults:
        """Test linear restrictions one at a time, and return statsmodels' ContrastResults.

        Give text such as ``"d1 = d2, d1 = 0.5"``, a matrix R, or a pair (R, q) for ``R b = q``.
        """
        from statsmodels.stats.contrast import ContrastResults

        matrix, values = read_restrictions(restrictions, self._names)
        self._joint()
        tests = self._tests_of(matrix)
        # scipy has no t distribution without degrees of freedom, so the error is endless instead.
        effect, error = tests.estimates, np.where(tests.df > 0, tests.errors(values), np.inf)
        df = np.where(tests.df > 0, tests.df, 1.0).squeeze()[()]
        found = ContrastResults(effect=effect, t=(effect - values) / error, sd=error, df_denom=df)
        found.conf_int = tests.bounds
        return found

    def wald_test(self, restrictions: Restrictions | None = None) -> ContrastResults:
        """Test linear restrictions jointly by an F test; by default, that all effects are zero.

        With few clusters it is Hotelling's test, which scales F down and has fewer degrees of
        freedom (Pustejovsky and Tipton, 2018).
        """
        from statsmodels.stats.contrast import ContrastResults

        given = np.eye(len(self._names)) if restrictions is None else restrictions
        matrix, values = read_restrictions(given, self._names)
        self._joint()
        gaps, found = self._under(matrix, values)
        factor, df = found.freedom.of(matrix)
        if lone := [
            self._names[j] for j in np.flatnonzero(matrix.any(0) & (found.freedom.each == 0))
        ]:
            part = self._design.dependence.part
            raise ValueError(f"A single {part} identifies {listing(lone)}, which cannot be tested.")
        statistic = found.wald(matrix, gaps)
        if not df or np.isnan(statistic):
            raise ValueError(
                "The restrictions are redundant, or too many for so few "
                f"{self._design.dependence.part}s."
            )
        return ContrastResults(F=factor * statistic / len(matrix), df_denom=df, df_num=len(matrix))

    def wild_test(
        self, reps: int = 9999, seed: int = 0, *, null: Values = 0.0, weights: Weights | None = None
    ) -> WildTest:
        """Test each effect by the restricted wild cluster bootstrap, as Stata's boottest does.

        With the null imposed, each draw multiplies every cluster's residuals by a random weight,
        fits the final regression again, and takes its CV1 t statistic (Cameron, Gelbach and Miller,
        2008). Without `cluster`, each row is its own. The selection is not redone.

        Parameters
        ----------
        reps : int
            The number of draws.
        seed : int
            The same seed gives the same draws.
        null : float, array_like or mapping
            The effects under the null, by position or by name.
        weights : {"webb", "rademacher"}, optional
            By default Webb's six points with up to 12 clusters, or under 4 effective ones, and
            otherwise random signs.

        Returns
        -------
        WildTest
            It has `pvalues`, `conf_int()`, which inverts the test, and `summary()`.
        """
        dependence, found = self._design.dependence, self._joint()
        if why := self._why_not_wild():
            raise ValueError(why)
        if weights is None:
            weights = default_weights(dependence.units(), self._estimate.effective_clusters)
        check_choice("weights", weights, ("webb", "rademacher"))
        tests = wild_bootstrap(self._estimate.regressions, weights, reps, seed)
        facts = [("Draws", f"{reps:,}"), ("Multipliers", weights.title()), ("Seed", str(seed))]
        return WildTest(
            _title=self.title,
            _params=self.params,
            _null=by_name(null, self._names, "null", 0.0),
            _tests=[
                test if df else None for test, df in zip(tests, found.freedom.each, strict=True)
            ],
            _facts=self._sample_facts() + facts,
            _cautions=self.cautions,
        )

    def _why_not_wild(self) -> str:
        dependence = self._design.dependence
        if len(dependence.groups) > 1 or dependence.serial:
            return "The wild bootstrap takes one `cluster` column, and no `hac`."
        if not self._estimate.regressions:
            return "Sample splitting has no single regression for a wild bootstrap."
        return ""

    def _coefficients(self, alpha: float) -> pd.DataFrame:
        params, errors = self._estimate.params, self._covariance.errors
        return frames.coefficient_table(params, errors, self._tests, self._names, alpha)

    def _summary_rows(self, alpha: float) -> pd.DataFrame:
        return self._coefficients(alpha)

    @cached_property
    def _remarks(self) -> list[tuple[list[str], list[str]]]:
        return [remarks(name, fits) for name, fits in self._equations.items()]

    @property
    def cautions(self) -> list[str]:
        """What a reader of these numbers should know. Summaries and tables show it."""
        effective, dependence = self._estimate.effective_clusters, self._design.dependence
        own = covariance_cautions(
            self._covariance, self._names, dependence, effective, self._tested_on
        )
        return [*self._warnings(), *own]

    def _warnings(self) -> list[str]:
        """The cautions that are known at once, and that the fit warns of."""
        tuned = any(fit.tuning for fit in self._estimate.selections)  # others give notes only
        remarks = self._remarks if tuned else []
        return [*self._estimate.cautions, *(c for _, cautions in remarks for c in cautions)]

    def _details(self, alpha: float) -> Details:
        """A subclass's own part of the summary."""
        return Details()

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return a statsmodels Summary, which renders as text, HTML, LaTeX and CSV."""
        sample, own = self.model.sample, self._details(alpha)
        facts = self._sample_facts() + self._counts()
        if "always" in sample.recipes:
            facts.append(("Always included", f"{len(sample.unpenalized) - sample.intercept}"))
        facts += [*self._method.facts, *own.facts, ("Covariance", self.cov_type)]
        df = self._tests.df
        ends = dict.fromkeys(f"{end:,.1f}".removesuffix(".0") for end in (df.min(), df.max()))
        facts.append(("Df for tests", " to ".join(ends)))
        grids = [frame_grid(self._summary_rows(alpha)), *own.grids]
        notes = [*own.notes, *self._estimate.notes, *self.cautions]
        notes += [note for each, _ in self._remarks for note in each]
        own_fits = [fit for fit in self._estimate.selections if not sample.candidates[fit.target]]
        if own_fits:
            grids.append(equation_grid(by_equation_name(own_fits)))
        if len(own_fits) > len(self._equations) and self.lam.notna().any():
            notes.append("Over all folds or splits, lam is the median and Selected the union.")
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
        clusters = self.model.sample.role_names.get("cluster")
        return {"vcov_type": self.cov_type, "clustervar": clusters}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "Candidates", "Selected"]

    def __maketables_stat__(self, key: str) -> Any:
        known = {"N": self.nobs, "Candidates": self.n_candidates, "Selected": len(self.selected)}
        return known.get(key)
