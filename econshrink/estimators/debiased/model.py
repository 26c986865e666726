"""Inference on many coefficients at once."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import replace
from typing import Unpack

import numpy as np

from econshrink.base.inference import InferenceResult
from econshrink.base.model import CandidateModel
from econshrink.base.options import Lams, by_equation, read_rule
from econshrink.core.inference.covariance import CovType
from econshrink.core.lasso.equation import describe
from econshrink.core.lasso.plugin import PlugIn
from econshrink.data.sample import Data, Roles
from econshrink.errors import DataError, listing

from .method import Debiased, ReproducedTargets

# The bias left is the outcome's omitted terms times what a target's own lasso omits. At the usual
# level, intervals covered 0.90 on a sparse panel; this one brings them to about 0.94.
_LIGHTER = PlugIn(c=0.75, first=1.0, max_fits=2)


class DebiasedLasso(CandidateModel):
    """Inference on many coefficients of one regression (Zhang and Zhang, 2014).

    ``theta_j = b_j + v_j'e / v_j'x_j``, where b and e are the post-lasso coefficients and residual
    of y, and v_j is the post-lasso residual of x_j on the other columns. Arguments are those of
    `Lasso`, for least squares.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((400, 51))
    >>> pvalues = es.DebiasedLasso(X[:, 0] + X[:, 1], X[:, 1:]).fit().adjusted_pvalues()
    >>> list(pvalues.index[pvalues < 0.01])
    ['x1']
    """

    def __init__(self, y: Data, X: Data, **roles: Unpack[Roles]) -> None:
        self._read({"y": y, "X": X}, roles)
        self._wanted = self.sample.columns("X")

    @property
    def exog_names(self) -> list[Hashable]:
        """The candidates' names or, in a result's model, its targets'."""
        return self.sample.named(self._wanted)

    def fit(
        self,
        *,
        lam: Lams = "plugin",
        targets: Iterable[Hashable] | None = None,
        cov_type: CovType | None = None,
    ) -> InferenceResult:
        """Estimate the coefficients of `targets`, a list of names; by default, all there are.

        A mapping in `lam` takes "outcome" and "treatment", the latter for every target's own
        lasso, where "plugin" means ``PlugIn(c=0.75, first=1, max_fits=2)``: a lighter penalty
        leaves less bias. `cov_type` is as for `DoubleSelection.fit`.
        """
        sample, usable = self.sample, self.sample.duplicates.distinct()
        outcome, own = by_equation(lam, "lam", [("outcome",) * 2, ("treatment",) * 2], "plugin")
        rule = _LIGHTER if own == "plugin" else read_rule(own, sample)
        wanted = np.flatnonzero(usable) if targets is None else sample.positions(targets, "targets")
        if unusable := sample.named(wanted[~usable[wanted]]):
            raise DataError(
                f"The target {listing(unusable)} is constant, absorbed or a duplicate, so its "
                "coefficient is not identified."
            )
        if not len(wanted):
            raise DataError("There is no column to estimate a coefficient for.")
        steps = Debiased(
            candidates=usable,
            targets=wanted,
            outcome_rule=read_rule(outcome, sample),
            target_rule=rule,
            target_penalty=describe(rule, sample.design.dependence),
        )
        try:
            return self._run(steps, cov_type)
        except ReproducedTargets as error:
            rest = np.setdiff1d(wanted, error.targets)
            if targets is not None or not len(rest):
                raise DataError(f"{error} Drop one of those columns.") from None
            return self._run(replace(steps, targets=rest, left_out=[str(error)]), cov_type)

    def _run(self, steps: Debiased, cov_type: CovType | None) -> InferenceResult:
        """Results, and statsmodels' summary_col, read their row names from their model."""
        model = copy(self)
        model._wanted = steps.targets
        return InferenceResult._of(model, steps, cov_type)
