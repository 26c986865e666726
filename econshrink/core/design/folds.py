"""Which rows stay together when a sample is cut into folds, and in what order they come."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from econshrink.arrays import Flags, Ints, record
from econshrink.errors import DataError

from .dependence import Dependence, recode
from .effects import Effects, constant_within

# Controls that each live inside one group matter if this share of the rows has one. A few rare
# levels add less bias than noise.
WIDESPREAD = 0.1
_ENOUGH = 10  # units or periods, for the usual number of folds
# Demeaning ties a row to the others of its level. That misleads unless levels are few and large.
_MANY_LEVELS, _LARGE_LEVEL = 20, 100
_LOPSIDED = 0.2  # share of the units in one group, which would fill two of the usual folds
_SHORT = 20  # rows in a level, below which that tie outweighs any other


class Groups(NamedTuple):
    codes: Ints
    ordered: bool  # in time, so that a fold is a stretch of them


@record
class Folding:
    """All that is known of how the full sample's rows belong together."""

    dependence: Dependence
    effects: Effects | None = None
    units: Ints | None = None
    dates: Ints | None = None  # in the order of time
    no_time: str = ""  # why, without dates, the order of the rows cannot stand in for them
    events: Sequence[Flags] = ()  # rows that every training set needs some of

    @property
    def by_rows(self) -> Self:
        """What is left if only the model's own `cluster` or `hac` binds rows together."""
        return replace(self, effects=None, units=None, dates=None)

    @cached_property
    def groups(self) -> Groups | None:
        """The rows that stay together; None if each goes its own way."""
        if self.dependence.serial:
            return Groups(recode(self.dependence.periods), True)
        if self.dependence.clustered:
            return self._clusters()
        absorbed, dates = self._absorbed_unit, None if self.dates is None else recode(self.dates)
        units = self.units if absorbed is None else absorbed
        count = 0 if units is None else len(np.unique(units))
        if dates is not None and dates.any():
            periods = dates.max() + 1
            long = periods >= _ENOUGH if absorbed is None else periods > count
            if count < _ENOUGH or (long and self.short_units is None):
                return Groups(dates, True)
        return Groups(recode(units), False) if units is not None and count >= _ENOUGH else None

    @cached_property
    def short_units(self) -> Ints | None:
        """The absorbed units, if they are so short that their means give later rows away."""
        units = self._absorbed_unit
        return units if units is not None and len(units) < _SHORT * (units.max() + 1) else None

    @cached_property
    def _absorbed_unit(self) -> Ints | None:
        """The effect with the most levels, other than those of time alone."""
        for way in sorted(self.effects.codes, key=np.max, reverse=True) if self.effects else ():
            levels = way.max() + 1
            if self.dates is None or not constant_within(way, recode(self.dates)):
                return way if levels >= _MANY_LEVELS or len(way) < _LARGE_LEVEL * levels else None
        return None

    def _clusters(self) -> Groups:
        clusters = self.dependence.groups[0]
        if self.dates is not None and clusters.max() < len(np.unique(self.dates)):
            by_date = np.argsort(self.dates, kind="stable")
            stretches = np.r_[0, np.diff(clusters[by_date]) != 0].cumsum()
            if stretches[-1] == clusters.max():  # the clusters are themselves stretches of time
                return Groups(stretches[np.argsort(by_date)], True)
        if (units := self.short_units) is not None and not constant_within(clusters, units):
            homes = recode(clusters[np.unique(units, return_index=True)[1]])  # their first rows'
            even = homes.max() + 1 >= _ENOUGH and np.bincount(homes).max() < _LOPSIDED * len(homes)
            return Groups(homes[units] if even else units, False)
        return Groups(clusters, False)

    def _places(
        self, present: Ints, least: int, rng: np.random.Generator, turn: float
    ) -> tuple[Ints, Ints, bool]:
        """Return each present row's group, each group's place in a line, and if that is time."""
        codes, ordered = np.arange(len(present)), False
        if self.groups:
            own, ordered = recode(self.groups.codes[present]), self.groups.ordered
            if self.dependence.clustered or own.max() + 1 >= least:
                codes = own
            elif ordered:  # too few periods, so a fold may end inside one
                codes[np.argsort(own, kind="stable")] = np.arange(len(own))
        count = int(codes.max()) + 1
        if count < least:
            raise DataError(f"{least} folds need as many rows, or clusters; there are {count}.")
        line = (np.arange(count) + int(turn * count)) % count if ordered else rng.permutation(count)
        return codes, line, ordered

    def deal(self, present: Ints, folds: int, rng: np.random.Generator, turn: float = 0.0) -> Ints:
        """Label the full sample's rows, by dealing those present into folds.

        Stretches of time are not random. `turn` moves their ends by that share of their length.
        """
        codes, line, ordered = self._places(present, folds, rng, turn / folds)
        labels = np.zeros(self.dependence.n, np.int64)
        dealt = line * folds // len(line) if ordered else line % folds
        for rare in () if ordered else (codes[each[present]] for each in self.events):
            if len(rare) and not np.ptp(dealt[rare]):  # one fold has them all, so deal them first
                line[np.unique(rare)] -= len(line)
                dealt = recode(line) % folds
        labels[present] = dealt[codes]
        return labels

    def part(self, present: Ints, share: float, rng: np.random.Generator, turn: float) -> Flags:
        """Mark about this share of the groups: at random or, in time, the last."""
        codes, line, _ = self._places(present, 1, rng, turn)
        held = np.zeros(self.dependence.n, bool)
        held[present] = line[codes] >= round((1 - share) * len(line))
        return held
