"""A panel laid out by period and unit, and the comparisons that it allows."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.dependence import Dependence

NEVER = 2**40  # the cohort of a unit that is not treated in the data


@record
class Units:
    """Those of a cluster stand together. What never changes is held for one period alone."""

    periods: Ints  # counted so that gaps show
    cohorts: Ints  # the period in which each unit is first treated
    outcome: Floats  # by period and unit; NaN where there is no row
    weights: Floats  # by period and unit
    controls: Floats  # by period, column and unit: `always`, and then the candidates
    known: Flags  # by period and unit: whether it has all the controls
    names: list[Hashable]  # of those columns
    n_always: int
    dependence: Dependence

    @cached_property
    def clusters(self) -> Ints:
        groups = self.dependence.groups
        return np.asarray(groups[0]) if len(groups) else np.arange(self.dependence.n)

    def take(self, rows: Ints, dependence: Dependence) -> Units:
        return replace(
            self,
            cohorts=self.cohorts[rows],
            outcome=self.outcome[:, rows],
            weights=self.weights[:, rows],
            controls=self.controls[:, :, rows],
            known=self.known[:, rows],
            dependence=dependence,
        )

    def earliest(self) -> tuple[Ints, Floats, Floats]:
        """The units that have a row with controls, and the controls and weights of their first."""
        usable = self.known & ~np.isnan(self.outcome)
        rows = np.flatnonzero(usable.any(axis=0))
        first = usable.argmax(axis=0)[rows]
        controls = self.controls[first % len(self.controls), :, rows].T
        return rows, controls, self.weights[first % len(self.weights), rows]

    def bases(self, cohorts: Ints, anticipation: int) -> Ints:
        """The place of each one's base among the periods; -1 if the data begin too late."""
        return np.searchsorted(self.periods, cohorts - anticipation) - 1

    def comparisons(self, not_yet: bool, anticipation: int) -> Iterator[Comparison]:
        """Set each cohort against untreated units, from its base period to each other one.

        Controls and weights are those of the earlier of the two periods. Periods for which these
        and the units are the same share a comparison.
        """
        seen, varies = ~np.isnan(self.outcome), max(len(self.controls), len(self.weights)) > 1
        cohorts = np.unique(self.cohorts[self.cohorts < NEVER])
        bases = self.bases(cohorts, anticipation)
        for cohort, base in zip(cohorts.tolist(), bases.tolist(), strict=True):
            own, alike = self.cohorts == cohort, dict[tuple[int, bytes], tuple[Flags, list[int]]]()
            for t in np.delete(np.arange(len(seen)), base).tolist() if base >= 0 else ():
                until = self.periods[max(t, base)] + anticipation if not_yet else NEVER - 1
                used = (own | (self.cohorts > until)) & seen[t] & seen[base]
                used &= self.known[min(t, base)]
                if used[own].any():
                    key = min(t, base) * varies, used.tobytes()
                    alike.setdefault(key, (used, []))[1].append(t)
            for (before, _), (used, times) in alike.items():
                yield self._comparison(cohort, base, before, np.flatnonzero(used), times)

    def _comparison(
        self, cohort: int, base: int, before: int, rows: Ints, times: list[int]
    ) -> Comparison:
        return Comparison(
            cells=[Cell(cohort, int(self.periods[t])) for t in times],
            clusters=self.clusters[rows],
            dependence=self.dependence.subset(rows),
            treated=self.cohorts[rows] == cohort,
            changes=self.outcome[times].take(rows, axis=1) - self.outcome[base, rows],
            weights=self.weights[before % len(self.weights), rows],
            controls=self.controls[before % len(self.controls)].take(rows, axis=1),
        )


class Cell(NamedTuple):
    cohort: int
    period: int


@record
class Comparison:
    """One cohort and some untreated units. Arrays have a column for each of them."""

    cells: list[Cell]
    clusters: Ints  # numbered as in the whole panel
    dependence: Dependence
    treated: Flags
    changes: Floats  # in the outcome since the base period, for each cell
    weights: Floats
    controls: Floats
