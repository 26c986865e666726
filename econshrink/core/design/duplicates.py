"""Finds constant and duplicate columns, by the same test that the engine applies in a fit."""

import numpy as np

from econshrink.arrays import Floats, aligned
from econshrink.core.lasso.fit import Lassos
from econshrink.engine.lassos import Fits

from .dependence import Dependence
from .design import Design, prepare


def survey(design: Design, weights: Floats) -> Fits:
    """Find which candidates are constant or duplicates, by a lasso that selects nothing."""
    return Lassos(np.zeros(1, np.int64), weights[None], (1e100,)).fit(design)


def distinct(design: Design, weights: Floats) -> Floats:
    """The same penalty weights, with constant and duplicate columns barred."""
    return np.where(survey(design, weights).loadings[0] < np.inf, weights, np.inf)


def redundant_columns(values: Floats) -> dict[int, int | None]:
    """Map each constant row of values to None, and each copy of an earlier row to that row."""
    count, n = values.shape
    columns = aligned(count + 1, n)
    columns[0], columns[1:, :n] = 0.0, values
    patterns: dict[bytes, int] = {}
    pattern = np.zeros(count + 1, int)
    for j, row in enumerate(columns[:, :n]):  # copies must also lack the same values
        gaps = np.isnan(row)
        if gaps.any():
            pattern[j] = patterns.setdefault(np.packbits(gaps).tobytes(), len(patterns) + 1)
            known = row[~gaps] if not gaps.all() else np.zeros(1)
            row[gaps] = known[0] + (known - known[0]).mean()
    design = prepare(columns, np.empty((0, n)), np.ones(n), True, Dependence(n), None).design
    twin = survey(design, np.ones(count + 1)).twin
    first: dict[tuple[int, int], int] = {}
    found: dict[int, int | None] = {}
    for j in range(count):
        original = first.setdefault((twin[j + 1], pattern[j + 1]), j)
        if design.scale[j + 1] == 0 or original != j:
            found[j] = original if design.scale[j + 1] else None
    return found
