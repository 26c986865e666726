"""The debiased lasso (Zhang and Zhang, 2014; van de Geer and others, 2014), on post-lasso fits."""

from dataclasses import dataclass

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.standardize import orthonormal
from econshrink.core.inference.bootstrap import Estimates, Pipeline
from econshrink.core.inference.regression import Regression
from econshrink.core.lasso.fit import Rule, fit_each
from econshrink.engine.lassos import POST
from econshrink.engine.workspace import NEGLIGIBLE
from econshrink.errors import DataError


class Reproduced(DataError):
    """Carries the targets of which nothing is left, for the model to name."""

    targets: Ints


@dataclass(frozen=True, eq=False)
class Debiased(Pipeline):
    """theta_j = b_j + v_j'e / v_j'x_j: e is the outcome's residual, v_j that of x_j on the rest."""

    candidates: Floats  # penalty weights, by column
    targets: Ints
    outcome_rule: Rule
    target_rule: Rule

    def fit(self, design: Design, counts: Floats | None) -> tuple[Regression, Flags]:
        """Return the estimates with their scores, and each equation's selection."""
        equations = np.concatenate([[0], self.targets])
        rules = (self.outcome_rule, *[self.target_rule] * len(self.targets))
        weights = np.tile(self.candidates, (len(equations), 1))
        weights[np.arange(len(equations)), equations] = np.inf
        coef = fit_each(design, counts, equations, weights, rules)[POST]
        chosen, used = coef != 0, np.flatnonzero(coef.any(axis=0))
        residuals = design.local(equations, counts) - coef[:, used] @ design.local(used, counts)
        e, v = residuals[0], residuals[1:]
        left = np.einsum("ij,ij->i", v, v)
        if (left <= NEGLIGIBLE * design.n).any():
            error = Reproduced("A target is reproduced by the other columns")
            error.targets = self.targets[left <= NEGLIGIBLE * design.n]
            raise error
        directions, selected = v / left[:, None], np.flatnonzero(chosen[0])
        basis = orthonormal(design.local(selected, counts))[0]
        estimates = coef[0, self.targets] + directions @ e
        return Regression(design, 0, self.targets, None, estimates, directions, e, basis), chosen

    def size(self, design: Design) -> int:
        return len(self.targets)

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        fit, chosen = self.fit(design, counts)
        return Estimates((fit.coef * fit.units)[None], chosen[:1], [""])
