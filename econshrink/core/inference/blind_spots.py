"""Controls that live inside one fold, as a cluster's dummy does, and cannot be learned outside."""

from collections.abc import Sequence

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.duplicates import varying
from econshrink.core.design.folds import WIDESPREAD
from econshrink.core.design.rank import NEGLIGIBLE, net, orthonormal, squares
from econshrink.core.design.resample import Resample
from econshrink.errors import DataError, listing


@record
class BlindSpots:
    """What the folds of one split cannot learn from each other."""

    sample: Resample
    columns: Flags
    spots: Sequence[tuple[Ints, Floats]]  # a fold's rows, and an orthonormal basis on them

    @property
    def widespread(self) -> bool:
        rows = sum(np.count_nonzero(squares(basis.T) > NEGLIGIBLE) for _, basis in self.spots)
        return bool(rows > WIDESPREAD * len(self.sample.rows))

    def clear(self, residuals: Floats) -> None:
        """Fit those controls to out-of-fold residuals by least squares, in place."""
        for rows, basis in self.spots:
            root = np.sqrt(self.sample.times[rows])
            residuals[:, rows] = net(residuals[:, rows] * root, basis) / root

    def refusal(self) -> DataError:
        names = listing(self.sample.design.named(self.columns), 4) or "in `always`"
        return DataError(
            f"The controls {names} each vary inside one cluster or stretch of time only, and folds "
            "hold those out whole, so they cannot be learned out of fold. Control for the "
            "clusters' means of the other columns instead, or use CrossFit or DoubleSelection with "
            "`absorb`."
        )


def blind_spots(sample: Resample, tests: Sequence[Flags], among: Flags, always: bool) -> BlindSpots:
    """Look among some candidates and, with `always`, among the unpenalized columns too.

    Where rows are dealt one by one, such a control concerns a row or two, and is left alone.
    """
    design, columns, spots = sample.design, np.zeros(len(among), bool), []
    if design.folding.groups:
        design = design.countable or design
        among = varying(design, sample.times, among)
        for test in tests:
            train = sample.times * ~test
            unseen = among & ~varying(design, train, among)
            if unseen.any() or (always and len(design.basis) > 1):
                parts = np.vstack([design.basis, design.values[unseen] / design.n**0.5])
                sizes, directions = np.linalg.eigh((parts * train) @ parts.T)
                rows = np.flatnonzero(sample.times * test)
                hidden = directions.T[sizes < NEGLIGIBLE] @ parts[:, rows]
                hidden = hidden[squares(hidden) > NEGLIGIBLE] * np.sqrt(sample.times[rows])
                spots.append((rows, orthonormal(hidden)[0]))
                columns |= unseen
    return BlindSpots(sample=sample, columns=columns, spots=spots)
