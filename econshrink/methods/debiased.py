"""The debiased lasso (Zhang and Zhang, 2014; van de Geer and others, 2014), on post-lasso fits."""

from dataclasses import dataclass

import numpy as np

from ..engine.jit import Flags, Floats, Ints
from ..engine.lassos import POST
from ..engine.view import NEGLIGIBLE
from ..errors import DataError
from .design import Design, orthonormal
from .regression import Regression
from .resampling import Estimates, one_at_a_time
from .selection import Lassos, Rule, checked

_AT_ONCE = 32  # equations that share passes over the data; each needs a factor of its own


class Reproduced(DataError):
    """Carries the targets of which nothing is left, for the model to name."""

    targets: Ints


@dataclass(frozen=True, eq=False)
class Debiased:
    """theta_j = b_j + v_j'e / v_j'x_j: e is the outcome's residual, v_j that of x_j on the rest."""

    candidates: Floats  # penalty weights, by column
    targets: Ints
    outcome_rule: Rule
    target_rule: Rule
    batched = False

    def fit(self, design: Design, counts: Floats | None) -> tuple[Regression, Flags]:
        """Return the estimates with their scores, and each equation's selection."""
        equations = np.concatenate([[0], self.targets])
        rules = (self.outcome_rule, *[self.target_rule] * len(self.targets))
        weights = np.tile(self.candidates, (len(equations), 1))
        weights[np.arange(len(equations)), equations] = np.inf
        lassos = Lassos(equations, weights, rules)
        parts = np.array_split(np.arange(len(equations)), -(-len(equations) // _AT_ONCE))
        coef = np.vstack(
            [checked(lassos.only(part).fit_one(design, counts)).coef[0, POST] for part in parts]
        )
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

    def __call__(self, design: Design, counts: Floats | None) -> Estimates:
        def once(row: Floats | None) -> Estimates:
            fit, chosen = self.fit(design, row)
            return Estimates((fit.coef * fit.units)[None], chosen[:1], [""])

        return one_at_a_time(once, design, counts, len(self.targets))
