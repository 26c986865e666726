"""The guard for average effects: propensities that claim no more than they know, and balance.

A logit on a few dozen clusters can separate them by noise, and give a held-out cluster a weight of
a hundred. And weights alone leave the arms apart in whatever the lassos missed.
"""

from dataclasses import replace

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.families import BINOMIAL, Outcome
from econshrink.core.design.rank import NEGLIGIBLE, independent_mixes, net, squares
from econshrink.core.design.resample import Resample
from econshrink.core.inference.regression import Regression


def calibrated(sample: Resample, assigned: Floats, propensity: Floats) -> Floats:
    """Shrink out-of-fold log odds by their slope in a logit of the assignment (Platt, 1999)."""
    rows, weights = sample.rows, (sample.design.weights * sample.times)[sample.rows]
    odds = BINOMIAL.link(propensity.clip(NEGLIGIBLE, 1 - NEGLIGIBLE))
    columns = np.array([np.ones(len(odds)), odds - odds[rows] @ weights / weights.sum()])
    outcome = Outcome(family=BINOMIAL, y=assigned[rows], offset=np.zeros(len(rows)))
    coef = outcome.newton(columns[:, rows], weights)[0]
    if coef[1] >= 1:
        return propensity
    if coef[1] > 0:
        return BINOMIAL.mean(coef @ columns)
    return np.full(len(odds), assigned[rows] @ weights / weights.sum())


@record
class Balance:
    """Least squares on the arms and some columns, which makes weights balance those exactly."""

    sample: Resample
    arms: Floats  # orthonormal: the rows without the assignment, and those with it
    basis: Floats  # orthonormal, of the columns net of the arms, in the rows that fit them
    columns: Floats  # the same combinations, in all rows

    @classmethod
    def of(cls, sample: Resample, assigned: Floats, chosen: Flags, on_treated: bool) -> "Balance":
        """On the treated, only the others fit the columns, so only their weights change."""
        design, root = sample.design, np.sqrt(sample.times)
        arms = np.array([1 - assigned, assigned]) * root * np.sqrt(design.weights)
        arms /= np.sqrt(squares(arms))[:, None]
        columns = np.vstack([design.basis * design.n**0.5, design.values[chosen]]) * root
        fitted = net(columns * (1 - assigned * on_treated), arms)
        mixes = independent_mixes(fitted, design.n)
        mixes /= np.sqrt(squares(mixes @ fitted))[:, None]
        return cls(sample=sample, arms=arms, basis=mixes @ fitted, columns=mixes @ columns)

    def effect(
        self, target: int, weights: Floats, errors: Floats, gains: Floats | None
    ) -> Regression:
        """The mean of any predicted `gains`, plus the arms' weighted difference in `errors`."""
        design = self.sample.design
        root = np.sqrt(design.weights * self.sample.times)
        totals = (self.arms != 0) @ (root**2 * np.abs(weights))
        directions = root * weights / np.where(self.arms[1] != 0, totals[1], totals[0])
        directions -= self.columns @ directions @ self.basis
        unit, shares = design.scale[target] / design.scale[OUTCOME], root**2 / (root @ root)
        errors, mean = errors * root * unit, 0.0 if gains is None else gains @ shares
        return Regression(
            source=design,
            targets=np.array([target]),
            coef=np.array([directions @ errors + mean * unit]),
            directions=directions[None],
            residual=net(errors - self.basis @ errors @ self.columns, self.arms),
            bases=(self.arms, self.basis),
            extra=0.0 if gains is None else ((gains - mean) * shares * unit)[None],
            regressors=(root * (self.arms[1] != 0))[None],
            orthogonal=False,
            on_residuals=True,
            representer=directions[None],
        )


def ratio(fit: Regression, share: Regression) -> Regression:
    """An effect on the outcome over one on the treatment, which has the same weights."""
    size = share.params.item()
    effect = fit.params.item() / size
    return replace(
        fit,
        coef=fit.coef / size,
        directions=fit.directions / size,
        representer=fit.directions / size,
        residual=fit.residual - effect * share.residual,
        regressors=fit.moved * size + share.residual * fit.units,
        extra=(fit.extra - effect * share.extra) / size,
    )
