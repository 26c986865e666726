"""Which candidates each comparison controls for."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, aligned, record
from econshrink.core.design.dependence import Dependence, group_sums, recode
from econshrink.core.design.design import Design, prepare
from econshrink.core.design.rank import NEGLIGIBLE, net, orthonormal, squares
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.core.inference.guard import ROWS_PER_COLUMN, guard
from econshrink.core.lasso.equation import Equation, Rule, among
from econshrink.core.lasso.fit import LassoFit, capped_lasso, lassos

from .units import Comparison, Units

_NONE = np.empty(0, np.int64)
_MOST_SELECTED = 2 / 3  # of the untreated units' information; the rest must measure the noise
_UNITS_PER_COLUMN = 4  # in the smaller group, for the selected controls of a propensity score
_FEW_UNITS = 11.5  # with fewer, even one control all but separates them
_OWN_LASSO = 10  # clusters in a cohort; with fewer, its lasso selects what they happen to be odd in


class Shared(NamedTuple):
    """Columns for every comparison, the strongest first."""

    selected: Ints = _NONE
    guarded: Ints = _NONE


class Choice(NamedTuple):
    """The columns to fit. The first few were selected, and the first of those enter the score."""

    columns: Ints = _NONE
    scored: int = 0
    selected: int = 0
    withheld: Ints = _NONE  # selected too, but the untreated units are too few for them


@record
class Selector:
    """Lassos for the outcome and for adoption, in the whole panel and in each comparison.

    Columns are numbered as in `Units.controls`.
    """

    outcome: Rule
    treatment: Rule
    guard: bool

    def shared(self, units: Units, not_yet: bool, anticipation: int) -> Shared:
        """What the whole panel shows, from each unit's controls in its first period.

        Small cohorts can each hide a confounder that shows when they are taken together.
        """
        (rows, controls, weights), shift = units.earliest(), units.n_always - 1
        selected, guarded = [_NONE], _NONE
        trends, lengths = (each[rows] for each in _trends(units, anticipation))
        if len(some := np.flatnonzero(lengths)) > units.n_always + 2:
            given = trends[None, some], controls[:, some], (weights * lengths)[some]
            design = _design(units, ["the trend"], *given, units.dependence.subset(rows[some]))
            if design.scale[0]:
                fit = capped_lasso(Resample(design), _equation(design, 0, 1, self.outcome))
                selected.append(_strongest_first(fit, fit.selected) + shift)
        exposure, dependence = units.periods[:, None] >= units.cohorts[rows], units.dependence
        target = exposure.mean(axis=0) if not_yet else exposure.any(axis=0).astype(float)
        design = _design(
            units, ["adoption"], target[None], controls, weights, dependence.subset(rows)
        )
        if design.scale[0]:
            fit = capped_lasso(Resample(design), _equation(design, 0, 1, self.treatment))
            selected.append(_strongest_first(fit, fit.selected) + shift)
            guarded = _strongest_first(fit, guard([fit])) + shift if self.guard else _NONE
        return Shared(np.concatenate(selected), guarded)

    def choose(self, units: Units, comparison: Comparison, shared: Shared) -> Choice:
        """The candidates for one comparison."""
        treated, k = comparison.treated, len(comparison.cells)
        names = [*["the outcome"] * k, "the cohort"]
        targets = np.vstack([comparison.changes, treated])
        design = _design(
            units, names, targets, comparison.controls, comparison.weights, comparison.dependence
        )
        untreated, shift = Resample(design, (~treated).astype(float)), units.n_always - k - 1
        equations = [_equation(design, j, k + 1, self.outcome) for j in range(k) if design.scale[j]]
        fits = [
            capped_lasso(untreated, e) if fit.selected.sum() > CROWDED * untreated.free else fit
            for e, fit in zip(
                equations, lassos(untreated, equations, may_saturate=True), strict=True
            )
        ]
        added = [shared.guarded]
        if design.scale[k] and len(np.unique(comparison.clusters[treated])) >= _OWN_LASSO:
            fits.append(capped_lasso(Resample(design), _equation(design, k, k + 1, self.treatment)))
            if self.guard:
                added.append(_strongest_first(fits[-1], guard(fits[-1:], thrift=0.0)) + shift)
        chosen = [shared.selected, *(_strongest_first(fit, fit.selected) + shift for fit in fits)]
        prices, wanted = _prices(comparison, units.n_always), _distinct(np.concatenate(chosen))
        fitted = prices[wanted].cumsum() < _MOST_SELECTED
        every = _distinct(np.concatenate([wanted[fitted], *added]))
        extra = every[prices[every].cumsum() < 1 / ROWS_PER_COLUMN][fitted.sum() :]
        sides = comparison.weights[treated], comparison.weights[~treated]
        smaller = min(w.sum() ** 2 / (w @ w) for w in sides)  # fewer, if weights are uneven
        bearable = (smaller > _FEW_UNITS) * smaller / _UNITS_PER_COLUMN - units.n_always
        scored = int(np.clip(bearable + NEGLIGIBLE, 0, fitted.sum()))
        return Choice(np.r_[wanted[fitted], extra], scored, int(fitted.sum()), wanted[~fitted])


def _trends(units: Units, anticipation: int) -> tuple[Floats, Floats]:
    """Each unit's change per period while untreated, less the others', and how many it had."""
    before = units.periods[:, None] < units.cohorts - anticipation
    steps = np.diff(np.where(before, units.outcome, np.nan), axis=0)
    seen, steps = ~np.isnan(steps), np.nan_to_num(steps)
    steps -= (steps.sum(axis=1) / np.maximum(seen.sum(axis=1), 1))[:, None] * seen
    lengths = seen.sum(axis=0).astype(float)
    return steps.sum(axis=0) / np.maximum(lengths, 1), lengths


def _design(
    units: Units,
    names: Sequence[Hashable],
    targets: Floats,
    controls: Floats,
    weights: Floats,
    dependence: Dependence,
) -> Design:
    n, k = len(weights), units.n_always
    columns = aligned(len(targets) + len(controls) - k, n)
    columns[: len(targets), :n], columns[len(targets) :, :n] = targets, controls[k:]
    names, always = [*names, *units.names[k:]], np.array(controls[:k], order="C")
    return prepare(columns, names, always, weights, dependence, None, intercept=True).design


def _equation(design: Design, target: int, first: int, rule: Rule) -> Equation:
    return Equation(target=target, weights=among(np.arange(len(design.scale)) >= first), rule=rule)


def _strongest_first(fit: LassoFit, marked: Flags) -> Ints:
    """Some variables: those selected by their coefficient, and then the rest by their pull."""
    columns, design = np.flatnonzero(marked), fit.sample.design
    pull = np.abs(design.values[columns] @ (fit.residual() * fit.sample.times))
    return columns[np.lexsort([-pull, -np.abs(fit.coefficients[columns])])]


def _prices(comparison: Comparison, n_always: int) -> Floats:
    """The share of the untreated units' information that each control takes, net of `always`.

    It is one over their number, or over that of their clusters for a control that varies only
    between those.
    """
    others = ~comparison.treated
    weights, codes = comparison.weights[others], recode(comparison.clusters[others])
    totals, root = np.bincount(codes, weights), np.sqrt(weights)
    values = comparison.controls[:, others]
    values = (values - values[:, :1]) * root
    always = orthonormal(np.vstack([root, values[:n_always]]))[0]
    left = np.vstack([always[1:], net(values, always)])
    between = group_sums(left * root, codes) ** 2 @ (1 / totals) / np.maximum(squares(left), TINY)
    taken, between = between[: len(always) - 1].sum(), between[len(always) - 1 :]
    by_cluster = between * (totals @ totals) / max(1 - taken / len(totals), 1 / len(totals))
    by_unit = (weights @ weights) * len(weights) / max(len(weights) - len(always) + 1, 1)
    return np.asarray(np.maximum(by_cluster, by_unit) / weights.sum() ** 2)


def _distinct(columns: Ints) -> Ints:
    return columns[np.sort(np.unique(columns, return_index=True)[1])]
