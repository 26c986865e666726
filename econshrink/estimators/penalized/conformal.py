"""Prediction intervals from the errors that a method makes on rows that it has not seen.

This is cross-conformal prediction (Vovk, 2015), with whole clusters left out. Dated rows are
predicted from earlier ones alone, as a forecast is.
"""

from collections.abc import Callable

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core import parallel
from econshrink.core.design.dependence import group_sums, recode
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.validation import assign_folds

_FOLDS = 10
_FIRST = 0.3  # share of the periods that only train; earlier forecasts would rest on too little
_MOST_PERSISTENT = 0.95


@record
class Errors:
    """Errors out of sample, in rising order."""

    values: Floats
    shares: Floats  # cumulative, of the weights
    count: float  # of equally weighted rows that would be as informative, if independent
    effective: float  # and given their dependence

    def quantiles(self, alpha: float) -> Floats:
        """Those that a new error passes with chance alpha / 2 each; endless if rows are too few."""
        if (1 - alpha / 2) * (self.count + 1) > self.count * (1 + 1e-12):
            return np.array([-np.inf, np.inf])
        level = min((1 - alpha / 2) * (1 + 1 / self.effective), 1.0) * (1 - 1e-12)
        below = np.searchsorted(self.shares, 1 - level, "right")
        return self.values[[below, np.searchsorted(self.shares, level)]]


def out_of_sample(
    design: Design, errors: Callable[[Design], Floats], seed: int, n_jobs: int | None
) -> Errors:
    """`errors` fits the method to some rows' design, and gives its error in every row."""
    groups = design.folding.groups
    codes = groups.codes if groups else np.arange(design.n)
    count = int(codes.max()) + 1
    ordered = bool(groups and groups.ordered and count >= _FOLDS)
    if ordered:
        first = int(_FIRST * count)
        labels = np.where(codes < first, -1, (codes - first) * _FOLDS // (count - first))
    else:
        labels = assign_folds(Resample(design), min(_FOLDS, count), np.random.default_rng(seed))
    folds = np.unique(labels[labels >= 0])
    trains = [labels < k if ordered else labels != k for k in folds]
    values = np.full(design.n, np.nan)
    for k, each in zip(folds, parallel.run(_fold, (design, errors), trains, n_jobs), strict=True):
        values[labels == k] = each[labels == k]
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[np.argsort(values[rows], kind="stable")]
    weights = design.weights[rows] / design.weights[rows].sum()
    shares, size = np.cumsum(weights), 1 / float(weights @ weights)
    ranks = shares - weights / 2 - 1 / 2
    effect = _design_effect(ranks * weights, recode(codes[rows]), ordered)
    return Errors(values=values[rows], shares=shares, count=size, effective=size / effect)


def _fold(design: Design, errors: Callable[[Design], Floats], train: Flags) -> Floats:
    rows = np.flatnonzero(train)
    return errors(design.take(rows, design.dependence.subset(rows)))


def _design_effect(scores: Floats, codes: Ints, ordered: bool) -> float:
    """How many rows count as one, given groups of them and, in time, a first-order persistence."""
    totals = group_sums(scores[None], codes)[0]
    effect = (totals @ totals) / max(scores @ scores, TINY)
    if ordered:
        slope = np.clip(totals[1:] @ totals[:-1] / max(totals @ totals, TINY), 0, _MOST_PERSISTENT)
        effect *= (1 + slope) / (1 - slope)
    return max(float(effect), 1.0)
