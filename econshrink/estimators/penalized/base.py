"""What every penalized regression does: read its options, run a pipeline, wrap the answer."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self, Unpack

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints
from econshrink.base.model import Model, read_formula
from econshrink.base.penalties import (
    describe,
    edge_notes,
    exact_loadings,
    penalty_levels,
    penalty_notes,
)
from econshrink.core.design.design import Design
from econshrink.core.design.duplicates import survey
from econshrink.core.design.resample import Resample
from econshrink.core.inference.bootstrap import Stalled
from econshrink.core.inference.simultaneous import sup_score
from econshrink.core.lasso.fit import Lassos, Rule
from econshrink.core.lasso.penalties import Penalty
from econshrink.core.lasso.plugin import PlugIn
from econshrink.core.lasso.tuning import Tuner, as_grid, trace
from econshrink.core.lasso.validation import CV
from econshrink.data.limits import check_size
from econshrink.data.sample import Roles, build_sample
from econshrink.engine.equations import SATURATED
from econshrink.engine.lassos import Fits
from econshrink.errors import DataError, check_choice, warn

from .method import LassoRegression, Layout, PenalizedRegression
from .path import PathResult
from .result import ShrinkageResult, Solution


class SupScoreTest(NamedTuple):
    """The largest absolute score statistic, its p-value, and the column that has it."""

    statistic: float
    pvalue: float
    strongest: Hashable


class Candidates(Model):
    """A regression of y on candidate columns X, which reports a coefficient for each."""

    def _build(self, y: Any, X: Any, roles: Roles, **options: Any) -> None:
        self.sample = sample = build_sample({"y": y, "X": X}, roles, **options)
        self._reported = sample.columns("X")
        if taken := set(sample.unpenalized).intersection(sample.names[1:]):  # reported in `always`
            self._reported = self._reported[[name not in taken for name in sample.names[1:]]]

    @classmethod
    def from_formula(cls, formula: str, data: Any, **roles: Any) -> Self:
        """Build the model from ``"y ~ candidates"`` and a frame. Roles may name its columns."""
        return cls(**read_formula(formula, data, roles, "X"))

    @property
    def exog_names(self) -> list[Hashable]:
        """The names of a result's `params`."""
        return self.sample.unpenalized + self.sample.named(self._reported)


class Penalized(Candidates):
    """A regression of y on penalized columns X."""

    _title: ClassVar[str]
    _families: ClassVar[tuple[str, ...]] = ("gaussian", "binomial", "poisson")
    _has_plugin: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = False

    def __init__(
        self,
        y: Any,
        X: Any,
        *,
        family: Literal["gaussian", "binomial", "poisson"] = "gaussian",
        offset: Any = None,
        **roles: Unpack[Roles],
    ) -> None:
        check_choice(f"The family of {type(self).__name__}", family, self._families)
        self.family = family
        self._build(y, X, roles, family=family, offset=offset, keep_sparse=self._takes_sparse)

    def path(self, lams: Any = None, *, prior_mean: Any = None, **options: Any) -> PathResult:
        """Fit each of `lams`; by default 100 levels, from the empty model down.

        It takes the options of `fit`, other than `lam`, each with one value.
        """
        design, layout = self._centred(prior_mean)
        penalties = self._surveyed(design, **options)[0]
        if len(penalties) > 1:
            raise ValueError("A path takes one value of l1_ratio or lam_fused.")
        path = trace(penalties[0], Resample(design), 0, as_grid(lams))
        return PathResult(self, self._full_title, layout, path)

    def sup_score_test(self, *, reps: int = 10_000, seed: int = 0) -> SupScoreTest:
        """Test that no candidate predicts the outcome (Chernozhukov, Chetverikov and Kato, 2013).

        The statistic is the largest t statistic of a candidate's product with the outcome. Its
        p-value comes from a multiplier bootstrap, and holds with more candidates than rows.
        """
        design = self.sample.design
        columns = 1 + np.flatnonzero(design.scale[1:])
        if self.family != "gaussian" or not len(columns):
            raise ValueError("The sup-score test needs least squares, and at least one candidate.")
        check_size(design.n, len(columns), "The sup-score test")
        t, draws = sup_score(design, columns, reps, seed)
        best = np.abs(t).argmax()
        pvalue = (1 + (draws >= abs(t[best])).sum()) / (reps + 1)
        return SupScoreTest(float(abs(t[best])), float(pvalue), self.sample.names[columns[best]])

    def _penalties(self, design: Design, base: Penalty) -> list[Penalty]:
        """The penalties to choose among, given the candidates and their weights."""
        return [base]

    def _distinct(self, found: Fits, weights: Floats) -> Ints:
        """The columns to fit: of each set of duplicates, the first of the least penalized."""
        return np.flatnonzero(found.loadings[0] < np.inf)

    def _weights(self, given: Any) -> Floats:
        """Read `penalty_weights`, in the design's order."""
        return self._by_column(given, "penalty_weights", 1.0)

    @property
    def _full_title(self) -> str:
        return self._title + {"binomial": " (logit)", "poisson": " (Poisson)"}.get(self.family, "")

    def _by_column(self, given: Any, option: str, default: float) -> Floats:
        """Read a number, or values by position or by name, into the design's order."""
        sample, values = self.sample, np.full(len(self.sample.names), default)
        if isinstance(given, pd.Series) and given.index.equals(pd.RangeIndex(len(given))):
            given = given.to_numpy()
        if given is None:
            return values
        named = isinstance(given, Mapping | pd.Series)
        numbers = np.array([value for _, value in given.items()] if named else given, float)
        if np.isnan(numbers).any():
            raise DataError(f"`{option}` has missing values.")
        if named:
            for where, value in zip(
                sample.positions(given.keys(), "X", option), numbers, strict=True
            ):
                values[where] = value
        elif numbers.shape in ((), (len(values) - 1,)):
            values[1:] = numbers
        else:
            raise DataError(
                f"`{option}` has {numbers.size} values for {len(values) - 1} candidates."
            )
        return values

    def _checked_weights(self, given: Any) -> Floats:
        weights = self._weights(given)
        if (weights < 0).any():
            raise DataError("`penalty_weights` cannot be negative.")
        weights[0] = np.inf
        return weights

    def _centred(self, prior_mean: Any) -> tuple[Design, Layout]:
        prior = self._by_column(prior_mean, "prior_mean", 0.0)
        if not np.isfinite(prior).all():
            raise DataError("`prior_mean` must be finite.")
        return self.sample.design.centred_at(prior), Layout(self._reported, prior)

    def _surveyed(
        self, design: Design, penalty_weights: Any = None, **own: Any
    ) -> tuple[list[Penalty], Ints]:
        """Build the penalties on the columns that are neither constant, copies nor barred."""
        weights = self._checked_weights(penalty_weights)
        found = survey(design, np.where(np.isnan(weights), 1.0, weights))
        columns = self._distinct(found, weights)
        base = Penalty(
            columns, weights[columns], outcome_scale=self.sample.design.scale[0] / design.scale[0]
        )
        return self._penalties(design, base, **own), found.twin

    def _fit(self, lam: Any, prior_mean: Any, **options: Any) -> ShrinkageResult:
        rule = self._rule(lam)
        if isinstance(rule, PlugIn) and not self._has_plugin:
            raise ValueError(
                f"Theory gives {type(self).__name__} no plug-in penalty. Use lam='cv'."
            )
        design, layout = self._centred(prior_mean)
        penalties, twin = self._surveyed(design, **options)
        if isinstance(rule, float) and len(penalties) > 1:
            rule = CV(lams=[rule])
        pipeline = PenalizedRegression(penalties, rule, layout)
        path, tuning = pipeline.fit(Resample(design))
        coef, on_basis = path.coefficients
        loadings = np.full(len(twin), np.inf)
        loadings[path.penalty.columns] = path.penalty.weights
        solution = Solution(
            layout.params(design, coef, on_basis)[0],
            coef[0] != 0,
            float(path.lams[0]),
            loadings < np.inf,
            loadings.copy,
            twin,
            describe(rule, design.dependence),
            edge_notes(tuning, "") if tuning else [],
            path.penalty,
            tuning,
            path if type(path.penalty) is not Penalty else None,
        )
        return self._result(pipeline, design, layout, solution)

    def _result(
        self, pipeline: Any, design: Design, layout: Layout, solution: Solution
    ) -> ShrinkageResult:
        return ShrinkageResult(self, self._full_title, pipeline, design, layout, solution)

    def _fit_lasso(
        self, lam: Any, prior_mean: Any, penalty_weights: Any, root: bool
    ) -> ShrinkageResult:
        """A given or plug-in level for least squares needs no path: one call to the engine."""
        rule: Rule = self._rule(lam)
        # A small given level can select more sparse columns than could be loaded.
        unbounded = self.sample.design.sparse and isinstance(rule, float) and not root
        if self.family != "gaussian" or isinstance(rule, Tuner) or unbounded:
            return self._fit(lam, prior_mean, penalty_weights=penalty_weights)
        design, layout = self._centred(prior_mean)
        weights = self._checked_weights(penalty_weights)
        lassos = Lassos(np.zeros(1, np.int64), weights[None], (rule,), root)
        fits = lassos.fit(design)
        solution = self._lasso_solution(design, layout, lassos, fits)
        return self._result(LassoRegression(lassos.after(fits), layout), design, layout, solution)

    def _lasso_solution(
        self, design: Design, layout: Layout, lassos: Lassos, fits: Fits
    ) -> Solution:
        estimates = LassoRegression(lassos, layout).estimate(design, None, fits)
        if estimates.failures[0]:
            raise Stalled
        notes = penalty_notes(self.sample, lassos, fits)
        if fits.state["status"][0, 0] == SATURATED:
            notes = [
                "The selected columns fit every row, so the noise level could not be estimated."
            ]
            warn(f"{notes[0]} The sample is too small for a plug-in penalty on so many candidates.")
        return Solution(
            estimates.params[0],
            fits.union[0],
            float(penalty_levels(design, lassos, fits)[0]),
            fits.loadings[0] < np.inf,
            partial(exact_loadings, design, lassos),
            fits.twin,
            describe(lassos.rules[0], design.dependence),
            notes,
            Penalty(self._reported, lassos.weights[0, self._reported], root=lassos.root),
        )
