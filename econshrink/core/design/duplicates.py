"""Finds constant and duplicate columns, by the test that the engine applies in every fit."""

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, aligned, record
from econshrink.engine.lassos import find_twins

from .dependence import Dependence
from .design import Design, prepare


@record
class Duplicates:
    """Which columns vary, and which are copies of each other up to units and origin."""

    varies: Flags
    twin: Ints  # a label that copies share

    def distinct(self, weights: Floats | None = None) -> Flags:
        """Of each set of copies, mark the first; given penalty weights, of the least penalized."""
        columns, marks = np.flatnonzero(self.varies), np.zeros(len(self.twin), bool)
        if weights is not None:
            columns = columns[np.argsort(weights[columns], kind="stable")]
        marks[columns[np.unique(self.twin[columns], return_index=True)[1]]] = True
        return marks


def find_duplicates(design: Design, among: Flags) -> Duplicates:
    """Compare some of a design's columns. The others count as constant."""
    spreads, twin = find_twins(
        design.data(resampled=False), among * design.scale, np.ones(design.n)
    )
    return Duplicates(varies=spreads > 0, twin=twin)


def varying(design: Design, counts: Floats, among: Flags) -> Flags:
    """Mark those of some columns that vary in a resample, net of its unpenalized part."""
    return np.asarray(find_twins(design.data(resampled=True), among * design.scale, counts)[0] > 0)


def redundant_columns(values: Floats) -> dict[int, int | None]:
    """Map each constant row of values to None, and each copy of an earlier row to that row."""
    count, n = values.shape
    columns, pattern = aligned(count, n), np.zeros(count, int)
    columns[:, :n] = values
    patterns: dict[bytes, int] = {}
    for j, row in enumerate(columns[:, :n]):  # copies must also lack the same values
        gaps = np.isnan(row)
        if gaps.any():
            pattern[j] = patterns.setdefault(np.packbits(gaps).tobytes(), len(patterns) + 1)
            known = row[~gaps] if not gaps.all() else np.zeros(1)
            row[gaps] = known[0] + (known - known[0]).mean()
    always, ones, alone = np.empty((0, n)), np.ones(n), Dependence(n=n)
    design = prepare(columns, range(count), always, ones, alone, None, intercept=True).design
    twin = find_duplicates(design, np.ones(count, bool)).twin
    first: dict[tuple[int, int], int] = {}
    found: dict[int, int | None] = {}
    for j in range(count):
        original = first.setdefault((twin[j], pattern[j]), j)
        if design.scale[j] == 0 or original != j:
            found[j] = original if design.scale[j] else None
    return found
