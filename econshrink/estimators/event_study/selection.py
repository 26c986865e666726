"""Which candidates each comparison controls for."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, aligned, record
from econshrink.core.design.dependence import Dependence, group_sums, recode
from econshrink.core.design.design import Design, prepare
from econshrink.core.design.families import BINOMIAL
from econshrink.core.design.rank import squares
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.core.inference.guard import ROWS_PER_COLUMN, guard
from econshrink.core.lasso.equation import Equation, Rule, among
from econshrink.core.lasso.fit import LassoFit, capped_lasso, lassos

from .units import Comparison, Units

_NONE = np.empty(0, np.int64)
_OWN_LASSO = 10  # clusters in a cohort; with fewer, its lasso selects what they happen to be odd in


class Shared(NamedTuple):
    """Columns for every comparison, the strongest first."""

    selected: Ints = _NONE
    guarded: Ints = _NONE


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
        first, everyone = np.isnan(units.outcome).argmin(axis=0), np.arange(len(units.cohorts))
        controls = units.controls[first % len(units.controls), :, everyone].T
        weights, shift = units.weights[first % len(units.weights), everyone], units.n_always - 1
        selected, guarded = [_NONE], _NONE
        trends, lengths = _trends(units, anticipation)
        if len(rows := np.flatnonzero(lengths)) > units.n_always + 2:
            given = trends[None, rows], controls[:, rows], (weights * lengths)[rows]
            design = _design(units, ["the trend"], *given, units.dependence.subset(rows))
            if design.scale[0]:
                fit = capped_lasso(Resample(design), _equation(design, 0, 1, self.outcome))
                selected.append(_strongest_first(fit, fit.selected) + shift)
        exposure = units.periods[:, None] >= units.cohorts
        target = exposure.mean(axis=0) if not_yet else exposure.any(axis=0).astype(float)
        design = _design(units, ["adoption"], target[None], controls, weights, units.dependence)
        if design.scale[0]:
            fit = capped_lasso(Resample(design), _equation(design, 0, 1, self.treatment))
            selected.append(_strongest_first(fit, fit.selected) + shift)
            guarded = _strongest_first(fit, guard([fit])) + shift if self.guard else _NONE
        return Shared(np.concatenate(selected), guarded)

    def choose(self, units: Units, comparison: Comparison, shared: Shared) -> tuple[Ints, int]:
        """The candidates to fit, and how many of the first of them enter the propensity score."""
        treated, k = comparison.treated, len(comparison.cells)
        names, targets = (
            [*["the outcome"] * k, "the cohort"],
            np.vstack([comparison.changes, treated]),
        )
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
        prices, spent = _prices(comparison), np.arange(units.n_always)
        published = _affordable(np.concatenate(chosen), spent, prices, CROWDED)
        spent = np.r_[spent, published]
        extra = _affordable(np.concatenate(added), spent, prices, 1 / ROWS_PER_COLUMN)
        sides = comparison.weights[treated], comparison.weights[~treated]
        bearable = min(w.sum() ** 2 / (w @ w) for w in sides) / BINOMIAL.events_per_column
        return np.r_[published, extra], len(published) if len(spent) <= bearable else 0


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


def _prices(comparison: Comparison) -> Floats:
    """The share of the untreated units' information that fitting each control takes.

    It is one over their number, or over that of their clusters for a control that varies only
    between those.
    """
    others = ~comparison.treated
    weights, codes = comparison.weights[others], recode(comparison.clusters[others])
    totals, values = np.bincount(codes, weights), comparison.controls[:, others]
    values = values - values[:, :1]
    values -= (values @ weights / weights.sum())[:, None]
    whole = np.maximum(squares(values * np.sqrt(weights)), TINY)
    between = group_sums(values * weights, codes) ** 2 @ (1 / totals) / whole
    return np.asarray(between * (totals @ totals) / totals.sum() ** 2)


def _affordable(wanted: Ints, fitted: Ints, prices: Floats, budget: float) -> Ints:
    """The first of some columns, as far as a budget goes that others draw on too."""
    wanted = wanted[np.sort(np.unique(wanted, return_index=True)[1])]
    wanted = wanted[~np.isin(wanted, fitted)]
    return wanted[prices[fitted].sum() + prices[wanted].cumsum() < budget]
