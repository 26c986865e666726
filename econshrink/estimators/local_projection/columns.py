"""Whole series side by side, before any row is dropped."""

from collections.abc import Hashable, Sequence
from itertools import filterfalse

import numpy as np

from econshrink.arrays import Floats, Ints, record
from econshrink.data.lags import lag_names, lagged


@record
class Columns:
    """Named columns, with a value or NaN for each row of the data as given."""

    names: list[Hashable]
    values: Floats

    def __add__(self, other: Columns) -> Columns:
        values = np.hstack([self.values, other.values]) if other.names else self.values
        return Columns(names=self.names + other.names, values=values)

    def only(self, places: Sequence[int]) -> Columns:
        return Columns(names=[self.names[j] for j in places], values=self.values[:, places])

    def without(self, other: Columns) -> Columns:
        """Leave out those that equal another of the same name or, if there is only one, of any."""
        places = {name: j for j, name in enumerate(other.names)}

        def same(j: int) -> bool:
            k = 0 if len(places) == 1 else places.get(self.names[j])
            return k is not None and np.array_equal(self.values[:, j], other.values[:, k], True)

        return self.only(list(filterfalse(same, range(len(self.names)))))

    def lags(self, earlier: Ints, first: int = 1) -> Columns:
        names = lag_names(self.names, range(first, first + earlier.shape[1]))
        return Columns(names=names, values=lagged(self.values, earlier))

    def renamed(self, taken: Sequence[Hashable], role: str) -> Columns:
        """A growth rate often keeps the name of its level, which may be a control."""
        names = [f"{name} ({role})" if name in taken else name for name in self.names]
        return Columns(names=names, values=self.values)
