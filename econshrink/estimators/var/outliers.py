"""Finds the few dates that dominate a VAR's errors."""

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints

# A few dates dominate a series if they have this share of its squared errors, each is far out in
# usual deviations, and one is so even beside the errors just before it. That last sets 2020 apart
# from the volatile interest rates of 1980, which a VAR can live with.
_DOMINANT, _FAR, _SUDDEN, _BEFORE = 1 / 4, 8, 7, 12
_FEW = 3


def dominant(errors: Floats) -> tuple[Ints, Flags]:
    """Those rows, and the series that they dominate."""
    squares = np.square(errors)
    ordered = np.sort(squares, axis=0)
    usual = ordered[int(0.68 * len(squares))]  # a variance, if the errors are normal
    shares = squares * (squares > _FAR**2 * usual) / np.maximum(squares.sum(axis=0), TINY)
    dominated = np.zeros(squares.shape[1], bool)
    for row, j in np.argwhere(shares[_BEFORE:]).tolist():
        if squares[row + _BEFORE, j] > _SUDDEN**2 * squares[row : row + _BEFORE, j].mean():
            dominated[j] = np.sort(shares[:, j])[-_FEW:].sum() > _DOMINANT
    worst = shares[:, dominated].max(axis=1, initial=0.0)
    return np.sort(np.argsort(-worst)[: min(np.count_nonzero(worst), _FEW)]), dominated
