"""The result of a penalized regression."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Floats, Ints
from econshrink.base.bootstrap import frame_grid
from econshrink.base.result import Result, dropped_columns, make_summary, series
from econshrink.core.design.design import Design
from econshrink.core.lasso.fused import Fused
from econshrink.core.lasso.penalties import Grouped, Penalty
from econshrink.core.lasso.ridge import Ridge
from econshrink.core.lasso.tuning import InformationCriterion, Path, Tuning
from econshrink.data.prediction import predict
from econshrink.errors import DataError, warn
from econshrink.report import plots

from .method import Layout, refit

if TYPE_CHECKING:
    from econshrink.report.summary import Summary

NO_INFERENCE = (
    "Penalized coefficients are biased, and the data chose the columns, so ordinary standard "
    "errors and bootstrap intervals are both invalid. For inference use DebiasedLasso, "
    "SampleSplit or DoubleSelection."
)
_SEPARATION = (
    "Separation: the selected columns predict some outcomes perfectly. Only the penalty keeps "
    "their coefficients finite, so the size of those means little, and there is no refit."
)
_MOST_ROWS = 60


@dataclass(frozen=True, eq=False)
class Solution:
    """A penalized fit. Arrays have an entry for each of the design's variables."""

    params: Floats  # as users see them
    support: Flags
    lam: float
    used: Flags
    loadings: Callable[[], Floats]  # infinite where the column was not used
    twin: Ints
    rule: str
    notes: list[str]
    penalty: Penalty
    tuning: Tuning | None = None
    path: Path | None = None  # of this fit alone, where df is not the count of columns selected
    groups: list[Hashable] | None = None  # each candidate's
    mixture: tuple[str, dict[str, float]] | None = None  # a function in `priors`, and its settings


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkageResult(Result):
    """Shrunken coefficients, and their refit without the penalty."""

    _design: Design  # centred at the prior mean
    _layout: Layout
    _solution: Solution

    def __post_init__(self) -> None:
        if self._design.outcome and self._identified and self._refit is None:
            warn(_SEPARATION)

    @property
    def _resampled(self) -> Design:
        return self._design

    @property
    def _reported(self) -> Ints:
        return self._layout.reported

    @property
    def _names(self) -> list[Hashable]:
        return self.model.sample.unpenalized + self.model.sample.named(self._reported)

    @property
    def params(self) -> pd.Series:
        """The penalized coefficients, in the data's units."""
        return series(self._solution.params, self._names)

    @property
    def _identified(self) -> bool:
        return bool(self._solution.support.sum() + self._design.absorbed <= self.nobs)

    @cached_property
    def _refit(self) -> tuple[Floats, Floats, Floats | None] | None:
        columns = np.flatnonzero(self._solution.support)
        return refit(self._design, columns) if self._identified else None

    @property
    def post_params(self) -> pd.Series:
        """The selected columns' coefficients without a penalty; the rest stay at their prior mean.

        All are NaN if the columns outnumber the rows, or separate the outcome.
        """
        if self._refit is None:
            return self.params * np.nan
        coef, on_basis, _ = self._refit
        return series(self._layout.params(self._design, coef[None], on_basis[None])[0], self._names)

    @property
    def df(self) -> float:
        """Degrees of freedom, counting the intercept, `always` and the fixed effects."""
        path = self._solution.path
        return float(path.df[0] if path else self._solution.support.sum() + self._design.absorbed)

    @property
    def tuning(self) -> pd.DataFrame | None:
        """What the tuning rule tried: `lam`, its `score` (lower is better) and `se`."""
        tuning = self._solution.tuning
        if tuning is None:
            return None
        several = len(tuning.curves) > 1
        tables = [
            pd.DataFrame(
                (c.penalty.setting if several else {})
                | {"lam": c.lams, "score": c.scores, "se": c.errors}
            )
            for c in tuning.curves
        ]
        return pd.concat(tables, ignore_index=True)

    def plot_validation(self, ax: Any = None) -> Any:
        """Draw the tuning rule's score against lam."""
        tuning = self._solution.tuning
        if tuning is None:
            raise ValueError("The penalty was not tuned. Fit with lam='cv' or a criterion.")
        label = self._solution.rule
        if not isinstance(tuning.rule, InformationCriterion):
            label = f"Mean {'deviance' if self._design.outcome else 'squared error'}, {label}"
        return plots.validation(ax, self.tuning, self.lam, label)

    @property
    def prior(self) -> Any:
        """The prior under which `params` is the posterior mode, as a scipy distribution.

        It is that of a standardized coefficient ``s_j (b_j - prior_mean_j)`` with penalty weight
        one: Laplace with scale ``sigma^2 / (n lam)`` for the lasso, and normal with variance
        ``sigma^2 / (n lam)`` for ridge. A weight divides that scale, or variance. ``sigma^2`` is
        ``RSS / (n - df)``, or one for a likelihood.
        """
        from econshrink.report import priors  # scipy.stats is slow to import

        if mixture := self._solution.mixture:
            return getattr(priors, mixture[0])(**mixture[1])
        penalty, sample, n = self._solution.penalty, self.model.sample, self.nobs
        if isinstance(penalty, Grouped | Fused) or self.lam == 0:
            raise AttributeError(
                "This penalty is flat, or ties coefficients together: it has no prior for one."
            )
        strength, spread = n * self.lam, 1.0
        if self._design.outcome is None:
            residual = (
                sample.outcome
                - np.asarray(self.predict())[np.argsort(np.argsort(sample.rows.positions))]
            )
            rss = self._design.weights @ residual**2
            strength *= ((rss / n) ** 0.5 if penalty.root else 1.0) * max(n - self.df, 1) / rss
            spread = 1.0 if isinstance(penalty, Ridge) else sample.design.scale[0]
        return priors.prior(strength * penalty.l1_ratio, strength * (1 - penalty.l1_ratio) / spread)

    @property
    def selected(self) -> list[Hashable]:
        """The candidates that the penalty did not set to zero."""
        return self.model.sample.named(np.flatnonzero(self._solution.support))

    @property
    def lam(self) -> float:
        """The penalty level."""
        return self._solution.lam

    @cached_property
    def _loadings(self) -> Floats:
        return self._solution.loadings().ravel()

    @property
    def loadings(self) -> pd.Series:
        """The penalty weights that were used. A dropped column has its twin's, or one."""
        solution, sample = self._solution, self.model.sample
        shared = np.full(len(solution.twin), np.inf)
        np.minimum.at(shared, solution.twin, self._loadings)
        loadings = np.where(sample.design.scale > 0, shared[solution.twin], 1.0)
        if solution.groups is None:
            return series(loadings[1:], sample.names[1:])
        by_group = (
            pd.Series(self._loadings[1:])
            .groupby(pd.Series(solution.groups, dtype=object), sort=False)
            .min()
        )
        return series(by_group.to_numpy(), by_group.index.tolist())

    @property
    def dropped(self) -> dict[Hashable, str]:
        """Columns that could carry no information, each with the reason."""
        return dropped_columns(self.model.sample, self._solution.twin, self._solution.used)

    def _influence(self) -> Floats | None:
        sample, support = self.model.sample, self._solution.support
        if self._refit is None or self._refit[2] is None:
            return None
        influence = np.zeros((len(self._solution.params), self.nobs))
        units = self._design.in_units(0, support.astype(float))[support]
        places = len(sample.unpenalized) + np.flatnonzero(support[self._reported])
        influence[places] = self._refit[2] * units[:, None]
        return influence

    def _refusal(self) -> str:
        return NO_INFERENCE

    def predict(
        self,
        X: Any = None,
        *,
        post: bool = False,
        always: Any = None,
        absorb: Any = None,
        offset: Any = None,
    ) -> Any:
        """Predict the outcome's mean, for the sample's own rows or for new ones.

        Parameters
        ----------
        X : frame or array, optional
            A frame with the columns that the model read, or an array like the one it was given.
            Transforms and categories are those of the fit; an unseen category is refused.
        post : bool
            Use `post_params` rather than `params`.
        always, absorb, offset : array_like, optional
            Those roles' new values, if they are not columns of X.

        Returns
        -------
        A Series if the rows have a pandas index, otherwise an array. Incomplete rows get NaN.
        """
        params = (self.post_params if post else self.params).to_numpy()
        return predict(self.model.sample, params, self._reported, X, always, absorb, offset)

    def _predictor(self, params: Floats, X: Any, always: Any, offset: Any) -> pd.DataFrame:
        if self._design.effects:
            raise ValueError(
                "A draw has fixed effects of its own. To predict with them, use es.bootstrap."
            )
        values = predict(self.model.sample, params.T, self._reported, X, always, None, offset)
        table = pd.DataFrame(values)
        if table[0].isna().any():
            raise DataError("Some rows to predict at have missing values.")
        return table

    def summary(self) -> "Summary":
        """Return a statsmodels Summary with the shrunken and refitted coefficients side by side."""
        sample, solution = self.model.sample, self._solution
        settings = solution.mixture[1] if solution.mixture else solution.penalty.setting
        facts = [*self._sample_facts(), ("Penalty", solution.rule), ("lam", f"{self.lam:.4g}")]
        facts += [(name, f"{value:.4g}") for name, value in settings.items()]
        facts += [("Candidates", f"{self.n_candidates:,}"), ("Selected", f"{len(self.selected):,}")]
        facts.append(("Degrees of freedom", f"{self.df:,.4g}"))
        table, notes = pd.DataFrame({"coef": self.params}), list(solution.notes)
        if self._refit is not None:
            table["post-MLE" if self._design.outcome else "post-OLS"] = self.post_params
        else:
            notes.append(
                _SEPARATION
                if self._identified
                else "There is no refit: the columns outnumber the rows."
            )
        size = (
            np.abs(solution.params[len(sample.unpenalized) :]) * sample.design.scale[self._reported]
        )
        shown = solution.params[len(sample.unpenalized) :] != 0
        shown |= solution.support[self._reported]
        if shown.sum() > _MOST_ROWS:
            shown[np.argsort(-size * shown)[_MOST_ROWS:]] = False
            notes.append(f"Only the {_MOST_ROWS} largest standardized coefficients are shown.")
        if not self.selected:
            notes.append("No column was selected at this penalty.")
        table = table[np.r_[np.ones(len(sample.unpenalized), bool), shown]]
        notes += [NO_INFERENCE, *self._sample_notes()]
        return make_summary(self.title, facts, [frame_grid(table)], notes)

    def __getattr__(self, name: str) -> Any:
        if name in ("bse", "tvalues", "pvalues", "conf_int", "cov_params"):
            raise AttributeError(f"There is no {name}. {NO_INFERENCE}")
        if name in ("l1_ratio", "lam_fused") and name in self._solution.penalty.setting:
            return self._solution.penalty.setting[name]
        return object.__getattribute__(self, name)
