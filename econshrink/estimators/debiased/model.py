"""Inference on many coefficients at once."""

from collections.abc import Hashable
from copy import copy
from itertools import chain
from typing import Any, Self, Unpack

import numpy as np

from econshrink.base.model import Model, by_equation, read_formula
from econshrink.base.penalties import describe
from econshrink.core.design.duplicates import distinct
from econshrink.core.inference.regression import check_cov_type, covariance, effective_clusters
from econshrink.core.lasso.plugin import PlugIn
from econshrink.data.sample import Roles, build_sample
from econshrink.errors import DataError, listing
from econshrink.estimators.sample_split.result import EffectResult, Findings

from . import method as debiased

# The bias left is the outcome's omitted terms times what a target's own lasso omits. At the usual
# level, intervals covered 0.90 on a sparse panel; this one brings them to about 0.94.
_LIGHTER = PlugIn(c=0.75, first=1.0, max_fits=2)


class DebiasedLasso(Model):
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

    def __init__(self, y: Any, X: Any, **roles: Unpack[Roles]) -> None:
        self.sample = build_sample({"y": y, "X": X}, roles)
        self.exog_names = self.sample.names[1:]

    @classmethod
    def from_formula(cls, formula: str, data: Any, **roles: Any) -> Self:
        """Build the model from ``"y ~ candidates"`` and a frame. Roles may name its columns."""
        return cls(**read_formula(formula, data, roles, "X"))

    def fit(
        self, *, lam: Any = "plugin", targets: Any = None, cov_type: str | None = None
    ) -> EffectResult:
        """Estimate the coefficients of `targets`, a list of names; by default, all there are.

        A mapping in `lam` takes "outcome" and "treatment", the latter for every target's own
        lasso, where "plugin" means ``PlugIn(c=0.75, first=1, max_fits=2)``: a lighter penalty
        leaves less bias. `cov_type` is as for `DoubleSelection.fit`.
        """
        sample, design = self.sample, self.sample.design
        check_cov_type(cov_type, design.dependence)
        equations: list[tuple[str, Hashable]] = [("outcome", "outcome"), ("treatment", "treatment")]
        outcome, own = by_equation(lam, "lam", equations, "plugin")
        rules = [self._rule(outcome), _LIGHTER if own == "plugin" else self._rule(own)]
        candidates = distinct(design, self._candidates(1)[0])
        usable = np.flatnonzero(candidates < np.inf)
        if targets is None:
            wanted = usable
        else:
            places = chain.from_iterable(sample.positions(targets, "X", "targets"))
            wanted = np.array(list(dict.fromkeys(places)), np.int64)
            if unusable := sample.named(np.setdiff1d(wanted, usable)):
                raise DataError(
                    f"The target {listing(unusable)} is constant, absorbed or a duplicate, so its "
                    "coefficient is not identified."
                )
        if not len(wanted):
            raise DataError("There is no column to estimate a coefficient for.")
        pipeline = debiased.Debiased(candidates, wanted, *rules)
        notes = []
        try:
            fit, chosen = pipeline.fit(design, None)
        except debiased.Reproduced as error:
            wanted = np.setdiff1d(wanted, error.targets)
            notes.append(
                f"The target {listing(sample.named(error.targets))} is reproduced by the selected "
                "controls, as in a full set of dummies, so it has no estimate."
            )
            if targets is not None or not len(wanted):
                raise DataError(f"{notes[0]} Drop one of those columns.") from None
            pipeline = debiased.Debiased(candidates, wanted, *rules)
            fit, chosen = pipeline.fit(design, None)
        if fit.df <= 0 or fit.residual @ fit.residual <= 1e-11 * design.n:
            raise DataError(
                "No degrees of freedom are left: the selected columns reproduce the outcome."
            )
        facts = [
            ("Penalty", describe(rules[0], design.dependence)),
            ("Targets", f"{len(wanted):,}"),
        ]
        notes += ["With many targets, see adjusted_pvalues() and conf_int(simultaneous=True)."] * (
            len(wanted) > 1
        )
        findings = Findings(
            covariance(fit, cov_type),
            np.zeros(1, np.int64),
            chosen[:1],
            facts,
            notes,
            fit.influence,
            effective_clusters(fit),
        )
        names = sample.named(wanted)
        return EffectResult(
            self._about(names), "Debiased lasso", pipeline, names, fit.coef * fit.units, findings
        )

    def _about(self, names: list[Hashable]) -> Self:
        """statsmodels' summary_col reads a result's row names from its model."""
        model = copy(self)
        model.exog_names = names
        return model
