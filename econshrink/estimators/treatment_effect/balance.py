"""The guard for average effects: propensities that claim no more than they know, and balance.

A logit on a few dozen clusters can separate them by noise, and give a held-out cluster a weight of
a hundred. And weights alone leave the arms apart in whatever the lassos missed.
"""

from dataclasses import replace

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.families import BINOMIAL, Outcome
from econshrink.core.design.rank import (
    NEGLIGIBLE,
    independent_mixes,
    net,
    orthonormal,
    span,
    squares,
)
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
    gains: Floats  # and what each adds to a row's effect
    pooled: Floats  # orthonormal, of the columns whose slope the arms share, net of the others

    @classmethod
    def on_treated(cls, sample: Resample, assigned: Floats, chosen: Flags) -> Balance:
        """Only the others fit the columns, so only their weights change."""
        return cls._of(sample, assigned, chosen, 1 - assigned, chosen & False)

    @classmethod
    def on_average(cls, sample: Resample, assigned: Floats, chosen: Flags, apart: Flags) -> Balance:
        """Each arm matches the whole sample in the columns `apart`, and the other in the rest."""
        return cls._of(sample, assigned, chosen, 1.0, apart)

    @classmethod
    def _of(
        cls,
        sample: Resample,
        assigned: Floats,
        chosen: Flags,
        fitting: Floats | float,
        apart: Flags,
    ) -> Balance:
        design, times = sample.design, np.sqrt(sample.times)
        root = times * np.sqrt(design.weights)
        arms = np.array([1 - assigned, assigned]) * root
        arms /= np.sqrt(squares(arms))[:, None]
        varied = net(design.values[apart] * times, root[None] / np.linalg.norm(root))
        shared = np.vstack([design.basis * design.n**0.5, design.values[chosen]]) * times
        columns = np.vstack([shared, varied * assigned])
        fitted = net(columns * fitting, arms)
        mixes = independent_mixes(fitted, design.n)
        mixes /= np.sqrt(squares(mixes @ fitted))[:, None]
        own = orthonormal(np.vstack([root, design.basis * times, varied]))[0]
        return cls(
            sample=sample,
            arms=arms,
            basis=mixes @ fitted,
            columns=mixes @ columns,
            gains=mixes[:, len(shared) :] @ varied,
            pooled=span(net(shared, own), design.n),
        )

    def effect(
        self, target: int, weights: Floats, errors: Floats, gains: Floats | None
    ) -> Regression:
        """The mean of any predicted `gains`, plus the arms' weighted difference in `errors`."""
        design = self.sample.design
        root = np.sqrt(design.weights * self.sample.times)
        totals = (self.arms != 0) @ (root**2 * np.abs(weights))
        directions = root * weights / np.where(self.arms[1] != 0, totals[1], totals[0])
        directions -= self.columns @ directions @ self.basis
        unit, level = design.scale[target] / design.scale[OUTCOME], root / (root @ root)
        errors, moved = errors * root * unit, 0 * root if gains is None else gains * root * unit
        # A small arm's lasso selects less than a large arm's, which must not pass for an effect.
        spurious = self.pooled @ moved @ self.pooled
        errors += spurious * (self.arms[1] != 0)
        coef, mean = self.basis @ errors, level @ moved
        moved += coef @ self.gains - spurious - mean * root
        return Regression(
            source=design,
            targets=np.array([target]),
            coef=np.array([directions @ errors + mean]),
            directions=directions[None],
            residual=net(errors - coef @ self.columns, self.arms),
            spans=(self.arms, self.basis),
            extra=0.0 if gains is None else (moved * level)[None],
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
