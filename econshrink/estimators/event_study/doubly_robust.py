"""One cohort's difference in differences, doubly robust (Sant'Anna and Zhao, 2020).

The outcome's change is regressed on the controls among the untreated. The effect is the treated
units' mean residual, less that of the untreated, who are weighted by their odds of treatment.
"""

from functools import cached_property

import numpy as np

from econshrink.arrays import TINY, Floats, Ints, record
from econshrink.core.design.dependence import recode
from econshrink.core.design.families import BINOMIAL, Outcome
from econshrink.core.design.rank import NEGLIGIBLE, orthonormal
from econshrink.core.inference.leverage import undone
from econshrink.errors import NoEstimate

from .units import Comparison

TRIMMED = 0.995  # an untreated unit with such a score gets no weight, as in R's did
_LEAST_LEFT = 1e-3  # of the odds, for the other clusters; a floor against dividing by zero
_SPARE_UNITS = 5  # in the smaller group, beyond the logit's columns; did warns below that


class NoOverlap(NoEstimate):
    """Some controls vary in a cohort in a way that no untreated unit shows."""

    def __init__(self, columns: Ints) -> None:
        self.columns = columns


@record
class Adjusted:
    """A comparison after its two first steps. Vectors are times the root weights."""

    comparison: Comparison
    root: Floats
    basis: Floats  # of the controls, orthonormal among the untreated
    scored: Floats  # of those in the propensity score; none, if there is no such score
    scores: Floats  # each unit's chance of being in the cohort

    @cached_property
    def _odds(self) -> Floats:
        """The untreated units' weights, whose products with `root` add up to one."""
        used = ~self.comparison.treated & (self.scores < TRIMMED)
        odds = used * self.root * self.scores / np.where(used, 1 - self.scores, 1.0)
        return np.asarray(odds / (odds @ self.root))

    @cached_property
    def _fitting(self) -> Floats:
        return self.basis * ~self.comparison.treated

    @cached_property
    def _residuals(self) -> Floats:
        changes = self.comparison.changes * self.root
        return changes - changes @ self._fitting.T @ self.basis

    @cached_property
    def _gaps(self) -> Floats:
        """The residuals less the untreated units' weighted mean."""
        return self._residuals - np.outer(self._residuals @ self._odds, self.root)

    @property
    def effects(self) -> Floats:
        """By cell and treated unit. A cell's effect is their weighted mean."""
        treated = self.comparison.treated
        return np.asarray(self._gaps[:, treated] / self.root[treated])

    @cached_property
    def directions(self) -> Floats:
        """How the untreated units' outcomes are weighted, so that they balance the controls."""
        own = self.root * self.comparison.treated
        return self._odds + self.basis @ (own / (own @ self.root) - self._odds) @ self._fitting

    def pulls(self, power: float) -> Floats:
        """Each unit's influence on each cell, through the first steps and the untreated mean.

        With a `power`, the leverage in each of these is undone: by a half for CR2.
        """
        directions, others = self.directions.copy(), ~self.comparison.treated
        codes = self.comparison.dependence.groups[:1]
        if power:
            clusters = recode(codes[0, others]) if len(codes) else None
            directions[others] = undone(directions[others], self.basis[:, others], clusters, power)
        pulls = (self._residuals - self._gaps) * self._odds - self._residuals * directions
        if len(self.scored):
            pulls -= self._through_scores(codes[0] if len(codes) else None, power)
        return pulls

    def _through_scores(self, codes: Ints | None, power: float) -> Floats:
        """What estimating the scores adds, and the leverage that uneven odds give."""
        spread = np.sqrt(np.maximum(self.scores * (1 - self.scores), TINY))
        basis, kept = orthonormal(self.scored * spread)
        slopes = self.scored[kept] / self.root @ (self._odds * self._gaps).T
        moved = np.linalg.solve(self.scored[kept] * spread @ basis.T, slopes).T @ basis
        surprise = self.root * (self.comparison.treated - self.scores) / spread
        if not power:
            return np.asarray(moved * surprise)
        shares = self._odds * self.root
        shares = shares if codes is None else np.bincount(codes, shares)[codes]
        gain = np.maximum(1 - shares, _LEAST_LEFT) ** -power - 1
        return np.asarray(
            moved * undone(surprise, basis, codes, power) + gain * self._odds * self._gaps
        )


def adjust(comparison: Comparison, columns: Ints, n_scored: int) -> Adjusted:
    """Fit some controls. The first few of them enter the propensity score, if the units bear it."""
    treated, n = comparison.treated, len(comparison.treated)
    root = np.sqrt(comparison.weights * (n / comparison.weights.sum()))
    values = comparison.controls[columns]
    values = np.vstack([root, (values - values[:, :1]) * root])
    whole, kept = orthonormal(values.copy())
    fitting = whole * ~treated
    sizes, turn = np.linalg.eigh(fitting @ fitting.T)
    if sizes[0] < NEGLIGIBLE:
        seen = orthonormal(values * ~treated)[1]
        lacking = np.setdiff1d(kept, seen)
        raise NoOverlap(columns[(lacking if len(lacking) else kept[-1:]) - 1])
    scored, scores = whole[kept <= n_scored], np.full(n, 0.5)
    fitted = _scores(comparison, scored, root)
    return Adjusted(
        comparison=comparison,
        root=root,
        basis=(turn / np.sqrt(sizes)).T @ whole,
        scored=scored[:0] if fitted is None else scored,
        scores=scores if fitted is None else fitted,
    )


def _scores(comparison: Comparison, scored: Floats, root: Floats) -> Floats | None:
    """A logit's fitted chances; None if it has no controls, too few units or no maximum."""
    treated = comparison.treated
    outcome = Outcome(family=BINOMIAL, y=treated.astype(float), offset=np.zeros(len(root)))
    if len(scored) == 1 or outcome.events < len(scored) - 1 + _SPARE_UNITS:
        return None
    columns, share = scored / root, root**2 @ treated / len(root)
    coef = outcome.maximize(columns, root**2, np.full(len(root), np.log(share / (1 - share))))
    scores = None if coef is None else BINOMIAL.mean(coef @ columns)
    return scores if scores is not None and scores[~treated].min() < TRIMMED else None
