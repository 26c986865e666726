"""Signs that a logit's rows follow from earlier ones, which its bias correction excludes."""

from collections.abc import Hashable, Iterable

import numpy as np

from econshrink.arrays import Floats, Ints, record
from econshrink.core.design.effects import Effects

from .rows import Rows
from .sources import Block

_AGREES = 0.8  # correlation with the previous row's outcome; gaps in the panel keep it under one


@record
class Dynamics:
    """Pairs of a unit's successive rows, and the columns that hold the earlier one's outcome."""

    earlier: Ints
    later: Ints
    lags: list[Hashable]

    @classmethod
    def of(cls, effects: Effects, rows: Rows, y: Floats, blocks: Iterable[Block]) -> Dynamics:
        """The units are the largest effect's levels. Without dates, rows follow as given."""
        units, ranks = effects.codes[0], rows.panel.ranks
        order = np.lexsort([rows.positions if ranks is None else ranks[rows.positions], units])
        same = units[order[1:]] == units[order[:-1]]
        earlier, later, lags = order[:-1][same], order[1:][same], []
        steps = y[later] - y[earlier]
        if ranks is None and steps.min() * steps.max() == 0:  # sorted by the outcome, not by time
            return cls(earlier=earlier[:0], later=later[:0], lags=[])
        before = y[earlier] - y[earlier].mean()
        for block in blocks:
            values = block.values[block.rows[later]]
            values = values - values.mean(axis=0)
            size = np.linalg.norm(values, axis=0) * np.linalg.norm(before)
            lags += [block.names[j] for j in np.flatnonzero(abs(before @ values) > _AGREES * size)]
        return cls(earlier=earlier, later=later, lags=lags)

    def persistence(self, residual: Floats, share: float) -> tuple[float, float]:
        """Successive residuals' correlation and its error, given the share that effects took."""
        first, second = residual[self.earlier], residual[self.later]
        if not (size := float(np.linalg.norm(first) * np.linalg.norm(second))):
            return 0.0, np.inf
        return float(first @ second) / size + share, float(np.linalg.norm(first * second)) / size
