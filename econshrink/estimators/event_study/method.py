"""An effect for each cohort and period (Callaway and Sant'Anna, 2021)."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from enum import Enum, auto

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.errors import DataError

from .doubly_robust import TRIMMED, Adjusted, NoOverlap, adjust
from .selection import Choice, Selector, Shared
from .units import Cell, Comparison, Units

_UNLIKE = 0.05  # share of a cohort that may have a score near one, as the tail of any logit does


class Trouble(Enum):
    """What befell some cells. The first three leave them out."""

    NO_COMPARISON = auto()
    CROWDED = auto()
    NO_OVERLAP = auto()
    UNMATCHED = auto()  # a selected candidate could not be fitted
    WITHHELD = auto()  # nor could it, for want of untreated units
    NO_SCORE = auto()
    NEAR_CERTAIN = auto()


@record
class Fit:
    """Some cells of one cohort, with sums by cluster."""

    cells: list[Cell]
    clusters: Ints  # those of the cohort
    weights: Floats  # of its units in each
    totals: Floats  # by cell and such cluster: its units' effects, times their weights
    others: Ints  # all the clusters in the comparison
    pulls: Floats  # by cell and such cluster: its influence, but for that through `totals`
    shares: Floats  # each one's weight in the untreated mean
    size: int  # treated units


@record
class Cells:
    """All that was estimated, and what went wrong."""

    fits: list[Fit]
    selected: Flags  # among the controls: used in any cell
    troubles: dict[Trouble, list[Cell]]
    culprits: dict[Trouble, list[Hashable]]  # the columns behind them


@record
class GroupTime:
    """The estimator with all its choices made. It sees arrays only."""

    not_yet: bool
    anticipation: int
    selector: Selector | None  # or else every control is used
    power: float  # of the leverage that the errors undo

    def estimate(self, units: Units) -> Cells:
        found = Cells(
            fits=[],
            selected=np.zeros(len(units.names), bool),
            troubles=defaultdict(list),
            culprits=defaultdict(list),
        )
        shared = (
            self.selector.shared(units, self.not_yet, self.anticipation)
            if self.selector
            else Shared()
        )
        for comparison in units.comparisons(self.not_yet, self.anticipation):
            if adjusted := self._adjusted(units, comparison, shared, found):
                found.fits.append(self._summed(adjusted))
        return found

    def _adjusted(
        self, units: Units, comparison: Comparison, shared: Shared, found: Cells
    ) -> Adjusted | None:
        """Choose and fit the controls, and enter any trouble in `found`."""

        def enter(trouble: Trouble, columns: Iterable[int] = ()) -> None:
            found.troubles[trouble] += comparison.cells
            found.culprits[trouble] += [units.names[j] for j in columns]

        others = comparison.clusters[~comparison.treated]
        fixed = np.arange(units.n_always if self.selector else len(units.names))
        if not len(others) or others[0] == others[-1]:  # one cluster's noise cannot be estimated
            enter(Trouble.NO_COMPARISON)
            return None
        choice = Choice(withheld=shared.selected)
        if self.selector and len(others) > len(fixed) + 2:
            try:
                choice = self.selector.choose(units, comparison, shared)
            except DataError as error:
                where = f"In a comparison with {len(others):,} untreated units"
                error.args = (f"{where}: {error} Try lam='plugin', or fewer folds.",)
                raise
        chosen, scored = choice.columns, choice.scored
        while True:
            try:
                adjusted = adjust(comparison, np.r_[fixed, chosen], len(fixed) + scored)
                break
            except NoOverlap as error:
                if (lacking := np.isin(fixed, error.columns)).any():
                    crowded = len(others) <= len(fixed)
                    enter(Trouble.CROWDED if crowded else Trouble.NO_OVERLAP, fixed[lacking])
                    return None
                lacking = np.isin(chosen, error.columns)
                enter(Trouble.UNMATCHED, chosen[lacking])
                chosen, scored = chosen[~lacking], scored - int(lacking[:scored].sum())
        if len(adjusted.basis) >= len(others):
            enter(Trouble.CROWDED)
            return None
        if len(choice.withheld):
            enter(Trouble.WITHHELD, choice.withheld)
        unscored = not len(adjusted.scored) and len(adjusted.basis) > 1 and len(fixed) + scored
        if unscored or choice.scored < choice.selected:
            enter(Trouble.NO_SCORE)
        if np.mean(adjusted.scores[comparison.treated] >= TRIMMED) > _UNLIKE:
            enter(Trouble.NEAR_CERTAIN)
        found.selected[np.r_[fixed, chosen]] = True
        return adjusted

    def _summed(self, adjusted: Adjusted) -> Fit:
        comparison = adjusted.comparison
        treated, weights = comparison.treated, comparison.weights[comparison.treated]
        own, totals = _by_cluster(
            np.vstack([weights, adjusted.effects * weights]), comparison.clusters[treated]
        )
        rows = np.vstack([adjusted.directions * adjusted.root, adjusted.pulls(self.power)])
        others, pulls = _by_cluster(rows, comparison.clusters)
        return Fit(
            cells=comparison.cells,
            clusters=own,
            weights=totals[0],
            totals=totals[1:],
            others=others,
            pulls=pulls[1:],
            shares=pulls[0],
            size=len(weights),
        )


def _by_cluster(values: Floats, clusters: Ints) -> tuple[Ints, Floats]:
    """The distinct clusters, which come in order, and the sums within them."""
    starts = np.flatnonzero(np.concatenate([[True], clusters[1:] != clusters[:-1]]))
    whole = len(starts) == len(clusters)
    return clusters[starts], values if whole else np.add.reduceat(values, starts, axis=1)
