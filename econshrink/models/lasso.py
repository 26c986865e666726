"""The lasso and the square-root lasso."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import pandas as pd

from ..data.sample import Roles, build_sample
from ..engine.equations import SATURATED
from ..engine.jit import Floats
from ..errors import DataError, warn
from ..methods.selection import Lassos
from ..methods.shrinkage import LassoRegression
from ..results.penalties import describe, estimates_loadings, penalty_levels, penalty_notes
from ..results.shrinkage import ShrinkageResult, Solution
from .base import Model, as_rule, raise_failure, read_formula


class Lasso(Model):
    """The lasso: minimize ``RSS/(2n) + lam * sum f_j s_j |b_j|`` (Tibshirani, 1996).

    ``s_j`` is column j's standard deviation, so nothing needs normalizing, and ``f_j`` is its
    penalty weight.

    Parameters
    ----------
    y, X : array-like
        The outcome, and the candidate columns.
    **roles
        `always`, `absorb`, `cluster`, `weights`, `hac`, `intercept` and `drop_singletons`,
        as for `DoubleSelection`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 500))
    >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(200)
    >>> es.Lasso(y, X).fit().selected
    ['x1', 'x2']
    """

    _root: ClassVar[bool] = False

    def __init__(self, y: Any, X: Any, **roles: Unpack[Roles]) -> None:
        self.sample = sample = build_sample({"y": y, "X": X}, **roles)
        # A dropped column that is also in `always` is reported there.
        taken = set(sample.unpenalized)
        self._reported = np.array(
            [j for j in sample.spans["X"] if sample.names[j] not in taken], int
        )

    @classmethod
    def from_formula(cls, formula: str, data: Any, **roles: Any) -> Self:
        """Build the model from ``"y ~ candidates"`` and a frame. Roles may name its columns."""
        return cls(**read_formula(formula, "X", data, roles))

    @property
    def exog_names(self) -> list[Hashable]:
        """The names of a result's `params`."""
        return self.sample.unpenalized + self.sample.named(self._reported)

    def _by_column(self, given: Any, option: str, default: float) -> Floats:
        """Read a number, or values by position or by name, into the design's order."""
        sample, values = self.sample, np.full(len(self.sample.names), default)
        if isinstance(given, pd.Series) and given.index.equals(pd.RangeIndex(len(given))):
            given = given.to_numpy()
        if isinstance(given, Mapping | pd.Series):
            places = sample.positions(given.keys(), "X", option)
            for where, (_, value) in zip(places, given.items(), strict=True):
                values[where] = value
        elif given is not None:
            numbers, count = np.asarray(given, float), len(sample.spans["X"])
            if numbers.shape not in ((), (count,)):
                raise DataError(f"`{option}` has {numbers.size} values for {count} candidates.")
            values[sample.columns("X")] = numbers
        if np.isnan(values).any():
            raise DataError(f"`{option}` has missing values.")
        return values

    def fit(self, *, lam: Any = "plugin", penalty_weights: Any = None) -> ShrinkageResult:
        """Estimate the model.

        Parameters
        ----------
        lam : float, "plugin" or PlugIn
            The penalty level, or the rule that sets it.
        penalty_weights : array-like or mapping, optional
            The ``f_j``, by position or by name (one for the rest). Zero leaves a column
            unpenalized, and infinity leaves it out. They multiply a plug-in rule's loadings.
        """
        sample, design, rule = self.sample, self.sample.design, as_rule(lam)
        weights = self._by_column(penalty_weights, "penalty_weights", 1.0)
        if (weights < 0).any():
            raise DataError("`penalty_weights` cannot be negative.")
        weights[0] = np.inf
        own = estimates_loadings(rule, design.dependence)
        unit = np.where(sample.standard > 0, sample.standard, 1.0)
        weights[weights < np.inf] *= (np.sign(sample.standard) if own else sample.standard)[
            weights < np.inf
        ]
        lassos = Lassos(np.zeros(1, np.int64), weights[None], (rule,), self._root)
        fits = lassos.fit(design, loadings=True)
        pipeline = LassoRegression(lassos.after(fits), self._reported)
        estimates = pipeline.estimate(design, None, fits)
        raise_failure(estimates.failures[0])
        notes = penalty_notes(sample, lassos, fits)
        if fits.state["status"][0, 0] == SATURATED:
            notes = [
                "The selected columns fit every row, so the plug-in penalty could not be estimated."
            ]
            warn(f"{notes[0]} The sample is too small for so many candidates.")
        solution = Solution(
            estimates.params[0],
            fits.union[0],
            float(penalty_levels(design, lassos, fits)[0]),
            fits.loadings[0] / unit * (design.scale[0] if own and not self._root else 1.0),
            fits.twin,
            describe(rule, design.dependence),
            notes,
        )
        title = "Square-root lasso" if self._root else "Lasso"
        return ShrinkageResult(self, title, pipeline, self._reported, solution)


class SqrtLasso(Lasso):
    """The square-root lasso: minimize ``sqrt(RSS/n) + lam * sum f_j s_j |b_j|``.

    Its penalty level needs no estimate of the noise (Belloni, Chernozhukov and Wang, 2011).
    It takes the same arguments as `Lasso`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 20))
    >>> es.SqrtLasso(X[:, 0] + X[:, 1], X).fit().post_params.round(8).tolist()[1:4]
    [1.0, 1.0, 0.0]
    """

    _root = True
