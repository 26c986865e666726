"""Whole series side by side, before any row is dropped."""

from collections.abc import Hashable, Sequence
from itertools import filterfalse

import numpy as np

from econshrink.arrays import Floats, Ints, record
from econshrink.core.design.rank import NEGLIGIBLE, net, orthonormal, pseudo_inverse, squares
from econshrink.data.lags import lag_names, lagged

SPARE = 3  # rows beyond a regression's columns, at least
_GLANCE = 5000  # rows that are enough to show an exact relation
_EXACT = 1e-8  # share of a variance that one may leave; single precision leaves less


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


def exact_fits(y: Floats, shared: Floats, own: Floats) -> Floats:
    """Regress each y on some shared columns and on its own, and return the latter's coefficients.

    They are NaN unless the fit is exact. `y` goes by row and regression, and `own` by row,
    regression and column; either may have one entry for all regressions.
    """
    count, width = max(y.shape[1], own.shape[1]), own.shape[2]
    rows = np.flatnonzero(~np.isnan(y.sum(axis=1) + shared.sum(axis=1) + own.sum(axis=(1, 2))))
    rows = rows[:: 1 + len(rows) // _GLANCE]
    if len(rows) <= shared.shape[1] + width + SPARE or not (y.size and own.size):
        return np.full((count, width), np.nan)
    y, shared, flat = (
        (each - each.mean(axis=0)).T.copy()
        for each in (y[rows], shared[rows], own[rows].reshape(len(rows), -1))
    )
    basis = orthonormal(shared)[0]
    left, columns = net(y, basis), net(flat, basis)
    sizes = np.sqrt(
        np.where(squares(columns) > NEGLIGIBLE * squares(flat), squares(columns), np.inf)
    )
    columns = (columns / sizes[:, None]).reshape(-1, width, len(rows))
    coef = pseudo_inverse(columns @ columns.mT) @ (columns @ left[:, :, None])
    rest = squares(left - (coef.mT @ columns)[:, 0])
    exact = (rest <= _EXACT * squares(left)) & (squares(left) > NEGLIGIBLE * squares(y))
    coef = np.where(abs(coef[:, :, 0]) ** 2 > _EXACT * squares(left)[:, None], coef[:, :, 0], 0.0)
    return np.where(exact[:, None], coef / sizes.reshape(-1, width), np.nan)
