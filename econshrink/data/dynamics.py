"""Signs that a logit's rows follow from earlier ones, which its bias correction excludes."""

from collections.abc import Hashable, Iterable
from itertools import compress

import numpy as np

from econshrink.arrays import Floats, Ints, record
from econshrink.core.design.effects import Effects, constant_within

from .rows import Rows
from .sources import Block

_AGREES = 0.8  # correlation with the previous row's outcome; unseen gaps keep it under one
_EQUALS = 0.98  # the same, where nothing else shows that the rows are a panel
_LONGEST = 40  # rows in a level; more, without dates, are taken for a group in a cross-section


@record
class Dynamics:
    """Pairs of a unit's successive rows, and the columns that hold the earlier one's outcome."""

    earlier: Ints
    later: Ints
    lags: list[Hashable]
    panel: bool  # or else the rows may be a cross-section, whose order means something else

    @classmethod
    def of(
        cls,
        effects: Effects,
        rows: Rows,
        clusters: Ints,
        name: Hashable,
        y: Floats,
        blocks: Iterable[Block],
    ) -> Dynamics | None:
        """The units are the largest effect's levels. None if the rows have no order in time."""
        units, dated = effects.codes[0], rows.panel.ranks is not None
        panel = dated or _is_panel(effects, clusters)
        times = rows.panel.periods[rows.positions]  # without dates, their places in the data
        order = np.lexsort([times, units])
        same, gaps = np.diff(units[order]) == 0, np.diff(times[order])
        if dated or (same & (gaps == 1)).sum() > same.sum() / 2:  # or else sorted by time first
            same &= gaps == 1
        earlier, later, lags = order[:-1][same], order[1:][same], list[Hashable]()
        steps = y[later] - y[earlier]
        if not len(steps) or (not dated and steps.min() * steps.max() == 0):  # sorted by outcome
            return None
        before = y[earlier] - y[earlier].mean()
        for block in blocks:
            values = block.values[block.rows[later]]
            values = values - values.mean(axis=0)
            size = np.linalg.norm(values, axis=0) * np.linalg.norm(before)
            agrees = abs(before @ values) > (_AGREES if panel else _EQUALS) * size
            named = [str(each).startswith((f"lag({name})", f"lag({name},")) for each in block.names]
            lags += compress(block.names, agrees | np.array(named, bool))
        return cls(earlier=earlier, later=later, lags=lags, panel=panel)

    def persistence(self, residual: Floats, share: float) -> tuple[float, float]:
        """Successive residuals' correlation and its error, given the share that effects took."""
        first, second = residual[self.earlier], residual[self.later]
        if not (size := self.panel * float(np.linalg.norm(first) * np.linalg.norm(second))):
            return 0.0, np.inf
        return float(first @ second) / size + share, float(np.linalg.norm(first * second)) / size


def _is_panel(effects: Effects, clusters: Ints) -> bool:
    """Whether short units are the clusters, or have a row for each level of a second effect."""
    units, n = effects.codes[0], effects.codes.shape[1]
    if n > _LONGEST * effects.levels[0]:
        return False
    crossed = (len(np.unique(units * (way.max() + 1) + way)) == n for way in effects.codes[1:])
    return any(crossed) or any(constant_within(way, units) for way in clusters)
