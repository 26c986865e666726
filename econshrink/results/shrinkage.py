"""The result of a penalized regression."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..data.prediction import predict
from ..engine.jit import Flags, Floats, Ints
from ..methods.shrinkage import in_order, least_squares
from .base import Result, dropped_columns, make_summary, series
from .bootstrap import frame_grid

if TYPE_CHECKING:
    from .summary import Summary

NO_INFERENCE = (
    "Penalized coefficients are biased, and the data chose the columns, so ordinary standard "
    "errors and bootstrap intervals are both invalid. For inference use DoubleSelection."
)
_MOST_ROWS = 60


@dataclass(frozen=True, eq=False)
class Solution:
    """A penalized fit. Arrays have an entry for each of the design's variables."""

    params: Floats  # as users see them
    support: Flags
    lam: float
    loadings: Floats  # infinite where the column was not used
    twin: Ints
    rule: str
    notes: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkageResult(Result):
    """Shrunken coefficients, and their refit without the penalty."""

    _reported: Ints
    _solution: Solution

    @property
    def _names(self) -> list[Hashable]:
        return self.model.sample.unpenalized + self.model.sample.named(self._reported)

    @property
    def params(self) -> pd.Series:
        """The penalized coefficients, in the data's units."""
        return series(self._solution.params, self._names)

    @cached_property
    def _refit(self) -> tuple[Floats, Floats]:
        return least_squares(self.model.sample.design, np.flatnonzero(self._solution.support))

    @property
    def post_params(self) -> pd.Series:
        """The coefficients of OLS on the selected columns; zero for the rest."""
        design = self.model.sample.design
        return series(in_order(design, self._refit[0][None], self._reported)[0], self._names)

    @property
    def selected(self) -> list[Hashable]:
        """The candidates that the penalty did not set to zero."""
        return self.model.sample.named(np.flatnonzero(self._solution.support))

    @property
    def lam(self) -> float:
        """The penalty level."""
        return self._solution.lam

    @property
    def loadings(self) -> pd.Series:
        """The penalty weights that were used. A dropped column has its twin's, or one."""
        solution, sample = self._solution, self.model.sample
        shared = np.full(len(solution.twin), np.inf)
        np.minimum.at(shared, solution.twin, solution.loadings)
        loadings = np.where(sample.design.scale > 0, shared[solution.twin], 1.0)
        return series(loadings[sample.columns("X")], sample.named(sample.spans["X"]))

    @property
    def dropped(self) -> dict[Hashable, str]:
        """Columns that could carry no information, each with the reason."""
        used = self._solution.loadings < np.inf
        return dropped_columns(self.model.sample, self._solution.twin, used)

    def _influence(self) -> Floats:
        sample, support = self.model.sample, self._solution.support
        influence = np.zeros((len(self._solution.params), self.nobs))
        units = sample.design.in_units(0, support.astype(float))[support]
        places = len(sample.unpenalized) + np.flatnonzero(support[self._reported])
        influence[places] = self._refit[1] * units[:, None]
        return influence

    def _refusal(self) -> str:
        return NO_INFERENCE

    def predict(
        self, X: Any = None, *, post: bool = False, always: Any = None, absorb: Any = None
    ) -> Any:
        """Predict the outcome, for the sample's own rows or for new ones.

        Parameters
        ----------
        X : frame or array, optional
            A frame with the columns that the model read, or an array like the one it was given.
            Transforms and categories are those of the fit; an unseen category is refused.
        post : bool
            Use `post_params` rather than `params`.
        always, absorb : array-like, optional
            Those roles' new values, if they are not columns of X.

        Returns
        -------
        A Series if the rows have a pandas index, otherwise an array. Incomplete rows get NaN.
        """
        params = (self.post_params if post else self.params).to_numpy()
        return predict(self.model.sample, params, self._reported, X, always, absorb)

    def summary(self) -> "Summary":
        """Return a statsmodels Summary with the shrunken and refitted coefficients side by side."""
        sample, solution = self.model.sample, self._solution
        facts = [*self._sample_facts(), ("Penalty", solution.rule), ("lam", f"{self.lam:.4g}")]
        facts += [("Candidates", f"{self.n_candidates:,}"), ("Selected", f"{len(self.selected):,}")]
        table = pd.DataFrame({"coef": self.params, "post-OLS": self.post_params})
        size = (
            np.abs(solution.params[len(sample.unpenalized) :]) * sample.design.scale[self._reported]
        )
        shown = solution.support[self._reported]
        notes = list(solution.notes)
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
        return object.__getattribute__(self, name)
