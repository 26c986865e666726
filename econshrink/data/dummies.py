"""Fixed effects that were written out as dummies among the unpenalized columns."""

from collections.abc import Hashable

import numpy as np

from econshrink.arrays import Flags, Ints
from econshrink.core.design.dependence import recode
from econshrink.core.design.effects import Effects

from .sources import Block

_LEAST = 2  # dummies in a set; a single one is a control like any other


def written_effects(always: Block | None) -> Effects | None:
    """Each set of dummies of which no row has two. Rows with none are the base level."""
    if always is None or len(always.names) < _LEAST:
        return None
    sets: list[Ints] = []
    for j, column in enumerate(always.values.T, 1):
        if len(ones := _ones(column[always.rows])):
            home = next((way for way in reversed(sets) if not way[ones].any()), None)
            if home is None:
                sets.append(home := np.zeros(len(always.rows), np.int64))
            home[ones] = j
    ways = [way for way in map(recode, sets) if way.max() >= _LEAST]
    return Effects(codes=np.array(ways), drop_singletons=False) if ways else None


def _ones(column: np.ndarray) -> Ints:
    ones = np.flatnonzero(column)
    return ones if (column[ones] == 1).all() and len(ones) < len(column) else ones[:0]


def emptied(always: Block, lost: Flags) -> dict[Hashable, list[Hashable]]:
    """The dummies all of whose rows are lost. A base level has none, so it goes unnamed."""
    columns = zip(always.names, always.values[always.rows].T, strict=True)
    names = [name for name, own in columns if len(ones := _ones(own)) and lost[ones].all()]
    return {"always": names} if names else {}
