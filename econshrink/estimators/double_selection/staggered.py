"""The negative weights of a two-way regression when units are treated from different dates."""

from itertools import combinations

import numpy as np

from econshrink.arrays import Flags, Ints
from econshrink.core.design.design import Design
from econshrink.data.sample import Sample

_ZERO = 1e-6  # of the mean weight, which is rounding error


def negative_weights(sample: Sample, fitted: Design) -> list[str]:
    """A caution, if the design of the final regression has them.

    The estimate is a sum of the treated rows' effects, each weighted by its treatment net of the
    fixed effects (de Chaisemartin and D'Haultfoeuille, 2020).
    """
    ways = [way for each in (sample.design.effects, sample.written) if each for way in each.codes]
    if sample.untreated is None or len(sample.spans["d"]) > 1 or len(ways) < 2:
        return []
    treated = ~sample.untreated
    weights = (fitted.values[1] * np.sqrt(fitted.weights))[treated[fitted.origin[0]]]
    negative = weights < -_ZERO * weights.mean()
    if not negative.any() or not any(_staggered(treated, *pair) for pair in combinations(ways, 2)):
        return []
    return [
        f"Units adopt {sample.names[1]!r} at different dates, and the two-way regression gives "
        f"{negative.sum():,} of {len(weights):,} treated rows a negative weight (in all "
        f"{weights[negative].sum() / weights.sum():.2g}, of a total of one). If the effect changes "
        "with exposure or by cohort, the estimate may even have the wrong sign. Use EventStudy."
    ]


def _staggered(treated: Flags, first: Ints, second: Ints) -> bool:
    """Whether units adopt at several dates, and none goes back.

    One period comes before another if some unit is treated in the second alone. That needs no
    order of time, and serves as well with units and periods exchanged.
    """
    from scipy.sparse import csr_array

    periods, units = sorted((first, second), key=np.max)
    shape = units.max() + 1, periods.max() + 1
    on, off = (
        csr_array((np.ones(r.sum()), (units[r], periods[r])), shape) for r in (treated, ~treated)
    )
    before = off.T @ on
    between = before.sum(axis=0) * before.sum(axis=1)  # periods with one before and one after
    return bool(between.any()) and not before.multiply(before.T).count_nonzero()
