"""Controls to add against confounders that lie under the lassos' threshold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.rank import NEGLIGIBLE, squares
from econshrink.core.inference.guard import guard
from econshrink.core.lasso.fit import LassoFit

# Given the shocks' lassos, all that is selected and some blocks, it marks the columns to use.
type Guard = Callable[[list[LassoFit], Flags, Sequence[Flags]], Flags]

_THRIFT = 0.1  # of the usual guard's least budget, as lags fit noise too readily to spend it all
# Persistent controls bias a projection by about their number over the rows, and its error is about
# one over the root of the rows. So a block is whole up to this multiple of that root, and a quarter
# of the rows. Otherwise it has one such root of typical columns. These were chosen by simulation.
_WHOLE, _ROWS_PER_COLUMN, _MOST_TYPICAL = 3, 4, 100


def one_by_one(shocks: list[LassoFit], selected: Flags, blocks: Sequence[Flags]) -> Flags:
    """The usual guard, among some of the candidates."""
    offered = np.any(blocks, axis=0)
    own = [replace(fit, candidates=fit.candidates & (offered | fit.selected)) for fit in shocks]
    return guard(own, thrift=_THRIFT)


def by_blocks(shocks: list[LassoFit], selected: Flags, blocks: Sequence[Flags]) -> Flags:
    """Add each block or, if it is too large, its most typical columns.

    A persistent column that was picked for fitting one shock also fits those that follow it. That
    would bias later horizons, by more than any formula can tell. So the shock picks no column.
    """
    sample, selected = shocks[0].sample, selected.copy()
    usable = np.any([fit.candidates for fit in shocks], axis=0)
    root = sqrt(max(sample.free - int(selected.sum()), 0))
    room = min(_WHOLE * root, root**2 / _ROWS_PER_COLUMN)
    for block in blocks:
        columns = np.flatnonzero(block & usable & ~selected)
        if len(columns) > room:
            values = sample.span(np.flatnonzero(selected)).net(sample.values(columns))
            columns = columns[_typical(values, int(min(root, room, _MOST_TYPICAL)))]
        selected[columns], room = True, room - len(columns)
    return selected


def _typical(values: Floats, count: int) -> Ints:
    """The variables that, one after another, explain most of all the others."""
    gram, chosen = values @ values.T, []
    least = NEGLIGIBLE * values.shape[1]
    for _ in range(count):
        sizes = gram.diagonal()
        gains = squares(gram) / np.where(sizes > least, sizes, np.inf)
        if not gains.any():
            break
        chosen.append(best := int(gains.argmax()))
        gram = gram - np.outer(gram[best], gram[best] / sizes[best])
    return np.array(chosen, np.int64)
