"""The debiased lasso (Zhang and Zhang, 2014; van de Geer and others, 2014), on post-lasso fits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.rank import NEGLIGIBLE, orthonormal, squares
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate, Facts, Guarded
from econshrink.core.inference.guard import guard_each
from econshrink.core.inference.regression import Regression, require_noise
from econshrink.core.lasso.equation import Equation, Rule, Selection, among, scaled, union
from econshrink.core.lasso.fit import lassos
from econshrink.errors import Reproduced, listing


class ReproducedTargets(Reproduced):
    targets: Ints  # those of which nothing is left


@record
class Debiased(Guarded[Estimate]):
    """theta_j = b_j + v_j'e / v_j'x_j: e is the outcome's residual, v_j that of x_j on the rest."""

    candidates: Flags
    targets: Ints
    outcome_rule: Rule
    target_rule: Rule
    target_penalty: str  # that rule, in words
    bases: Ints  # the categoricals' first levels: candidates, whose coefficients are not targets
    expansions: Floats  # each of them, as a combination of the other variables
    optional: Ints | None = None  # all the targets, if some may be left out
    left_out: Sequence[str] = ()  # notes on any that were
    title = "Debiased lasso"

    def estimate(self, sample: Resample) -> Estimate:
        design, weights = sample.design, np.tile(among(self.candidates), (len(self.targets), 1))
        weights[np.arange(len(weights)), self.targets] = np.inf
        # A contrast with the first level cannot hold that level fixed.
        weights[:, self.bases] = np.where(
            self.expansions.T[self.targets], np.inf, weights[:, self.bases]
        )
        first = Equation(target=OUTCOME, weights=among(self.candidates), rule=self.outcome_rule)
        nodewise = [
            Equation(target=j, weights=others, rule=self.target_rule)
            for j, others in zip(self.targets.tolist(), weights, strict=True)
        ]
        fits = lassos(sample, [first, *nodewise])
        used, coef = union(fits), np.array([fit.post_coefficients for fit in fits])
        if self.guard:
            own = np.array(list(guard_each(fits[1:])))
            used, coef[1:] = used | own.any(axis=0), _each_on_its_own(sample, self.targets, own)
        coef = coef[:, used]
        residuals = sample.values(np.r_[OUTCOME, self.targets]) - coef @ sample.values(used)
        outcome, e, v, left = fits[0], residuals[0], residuals[1:], squares(residuals[1:])
        if len(lost := self.targets[left <= NEGLIGIBLE * design.n]):
            error = ReproducedTargets(
                f"The target {listing(design.named(lost))} is reproduced by the selected controls, "
                "as in a full set of dummies, so it has no estimate."
            )
            error.targets = lost
            raise error
        basis, directions = orthonormal(sample.values(outcome.selected))[0], v / left[:, None]
        require_noise(sample, e, outcome.selected, len(basis))
        start = outcome.post_coefficients + outcome.post_coefficients[self.bases] @ self.expansions
        fit = Regression(
            source=design,
            targets=self.targets,
            coef=start[self.targets] + directions @ e,
            directions=directions,
            residual=e,
            spans=(basis,),
            orthogonal=False,
            adjusted_for=np.flatnonzero(used),
        )
        many = "With many targets, see adjusted_pvalues() and conf_int(simultaneous=True)."
        notes = [*self.left_out, many] if len(self.targets) > 1 else self.left_out
        kept = [each.outline() for each in fits]
        return Estimate(regressions=[fit], selections=kept, selected=outcome.selected, notes=notes)

    def rescaled(self, fits: Sequence[Selection], scale: float) -> Self:
        outcome, target = scaled(self.outcome_rule, scale, fits[:1]), self.target_rule
        return replace(self, outcome_rule=outcome, target_rule=scaled(target, scale, fits[1:]))

    @property
    def facts(self) -> Facts:
        return [("Targets", f"{len(self.targets):,}"), ("Their penalty", self.target_penalty)]


def _each_on_its_own(sample: Resample, targets: Ints, controls: Flags) -> Floats:
    """OLS of each target on its own row of controls, with one pass over the rows for all."""
    used, coef = np.asarray(controls.any(axis=0)), np.zeros(controls.shape)
    used[targets] = True
    values, place = sample.values(used), used.cumsum() - 1
    if len(values) < values.shape[1]:
        values = values @ orthonormal(values.copy())[0].T
    for row, target, own in zip(coef, targets, controls, strict=True):
        basis, kept = orthonormal(values[place[own]])
        columns = np.flatnonzero(own)[kept]
        row[columns] = np.linalg.solve(
            basis @ values[place[columns]].T, basis @ values[place[target]]
        )
    return coef
