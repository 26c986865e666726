"""Double selection for binary and count outcomes (Belloni, Chernozhukov and Wei, 2016)."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.duplicates import distinct
from econshrink.core.design.resample import Resample
from econshrink.core.design.standardize import orthonormal
from econshrink.core.inference.bootstrap import Estimates, Pipeline
from econshrink.core.inference.guard import guarded_set
from econshrink.core.inference.regression import Regression, regress
from econshrink.core.inference.scores import ratio_of_means
from econshrink.core.lasso.fit import Lassos, checked
from econshrink.core.lasso.levels import fit_penalty, unpenalized
from econshrink.core.lasso.plugin import PlugIn
from econshrink.core.lasso.tuning import Tuning
from econshrink.engine.lassos import LASSO, Fits
from econshrink.errors import DataError


@dataclass(frozen=True, eq=False)
class Selection:
    """The outcome's penalized likelihood, and the treatments' lassos under its weights."""

    lam: float
    tunings: list[Tuning | None]
    weighted: Design
    lassos: Lassos  # the outcome's is idle, and its selection is kept
    fits: Fits
    chosen: Flags  # by equation and column


@dataclass(frozen=True, eq=False)
class Maximum:
    """The unpenalized fit on the treatments and the selected controls."""

    fit: Regression  # its last reweighted least squares
    index: Floats
    separated: Flags  # rows that the controls predict perfectly, which carry no information
    controls: Flags

    @property
    def params(self) -> Floats:
        return self.fit.coef * self.fit.units


@dataclass(frozen=True, eq=False)
class LikelihoodSelection(Pipeline):
    """Select for the outcome with the treatments unpenalized. Then select for each treatment,
    weighting rows by the outcome's fitted variance, and refit with all that was selected."""

    lassos: Lassos
    guard: bool
    takes_counts: ClassVar[bool] = False

    def select(self, design: Design) -> Selection:
        assert design.outcome
        weights, rule = distinct(design, self.lassos.weights[0]), self.lassos.rules[0]
        weights[self.lassos.targets[1:]] = 0.0
        penalty = replace(self.lassos, weights=weights[None]).penalty(0)
        path, tuning = fit_penalty([penalty], rule, Resample(design), 0)
        refit = unpenalized(path) if isinstance(rule, PlugIn) else path
        coef, on_basis = (each[0] for each in refit.coefficients)
        variance = design.outcome.variance(design.fitted(coef, on_basis))
        weighted = design.reweighted(np.maximum(variance, 1e-10 * variance.max()))
        first = (coef != 0) & (weights > 0)
        lassos, tunings = replace(
            self.lassos,
            weights=np.vstack([weights + np.inf, self.lassos.weights[1:]]),
            rules=(1.0, *self.lassos.rules[1:]),
            keep=first if self.lassos.keep is None else first | self.lassos.keep,
        ).tuned(Resample(weighted))
        fits = checked(lassos.fit(weighted))
        chosen = np.vstack([first, fits.coef[0, LASSO, 1:] != 0])
        return Selection(
            float(path.lams[0]), [tuning, *tunings[1:]], weighted, lassos, fits, chosen
        )

    def maximize(self, design: Design, found: Selection) -> Maximum:
        assert design.outcome
        union, d, outcome = found.fits.union[0], self.lassos.targets[1:], design.outcome
        if self.guard:
            union = guarded_set(found.weighted, None, found.lassos, found.fits, outcome.events)
        small = design.only(np.r_[self.lassos.targets, np.flatnonzero(union)])
        if design.n <= design.absorbed + len(small.scale) - 1:
            raise DataError(
                "No degrees of freedom are left: the selection is as large as the data."
            )
        root = np.sqrt(design.weights)
        columns = np.vstack([design.basis, orthonormal(small.values[1:].copy())[0]]) / root
        coef, rows = _without_separation(design, columns)
        separated, index = np.ones(design.n, bool), outcome.offset + coef @ columns
        separated[rows] = False
        index[separated] = np.where(outcome.y[separated] > 0, np.inf, -np.inf)
        if len(rows):
            own = outcome.take(rows)
            variance, working = np.maximum(own.variance(index[rows]), 1e-200), np.zeros(design.n)
            working[rows] = index[rows] - own.offset + (own.y - own.mean(index[rows])) / variance
            small = replace(small.replaced(d[:1] * 0, (working * root)[None]), outcome=None)
            last = small.take(rows, design.dependence.subset(rows), variance)
            controls = np.arange(len(d) + 1, len(last.scale))
            independent = orthonormal(last.values[np.r_[controls, d]])[1]
        if not len(rows) or (independent >= len(controls)).sum() < len(d) or not last.scale[0]:
            raise DataError(
                "A treatment's effect is not identified: with the selected controls, it predicts "
                "some outcomes perfectly (separation), or they reproduce it."
            )
        noise = 1 / (last.scale[0] ** 2 * np.average(variance, weights=design.weights[rows]))
        return Maximum(replace(regress(last, 0, d, controls), noise=noise), index, separated, union)

    def size(self, design: Design) -> int:
        return len(self.lassos.targets) - 1

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        if 0 < len(rows := informative_rows(design)) < design.n:
            design = design.take(rows, design.dependence.subset(rows))
        best = self.maximize(design, self.select(design))
        return Estimates(best.params[None], best.controls[None], [""])


def _without_separation(design: Design, columns: Floats) -> tuple[Floats, Ints]:
    """The maximum-likelihood coefficients, on the rows that the columns do not separate."""
    assert design.outcome
    rows = np.arange(design.n)
    while True:
        coef, drifting = design.outcome.take(rows).newton(columns[:, rows], design.weights[rows])
        rows = rows[~drifting]
        if not (drifting.any() and len(rows)):
            return coef, rows


def informative_rows(design: Design) -> Ints:
    """Those that `always` does not predict perfectly, as it does a level without any event."""
    if len(design.basis) < 2:
        return np.arange(design.n)
    return _without_separation(design, design.basis / np.sqrt(design.weights))[1]


def marginal_effect(design: Design, best: Maximum, t: int, given: Floats) -> Regression:
    """The mean slope in treatment t or, if that is `given` as 0 and 1, the mean change.

    Dummies that are never one together with it are other arms, and are switched off. Each row's
    score adds its influence through the coefficients, by the delta method.
    """
    assert design.outcome
    outcome, index, theta, fit = design.outcome, best.index, best.params, best.fit
    ones, direct = given > 0.5, np.zeros(given.shape)
    dummies = np.abs(given - ones).max(axis=1) < 1e-9
    if dummies[t]:
        arms = (
            ones * (dummies & ~(ones & ones[t]).any(axis=1) | (np.arange(len(ones)) == t))[:, None]
        )
        off = index - theta @ arms
        effect = outcome.mean(off + theta[t]) - outcome.mean(off)
        slope = outcome.variance(off + theta[t])
        shift = slope - outcome.variance(off)
        direct -= arms * shift
    else:
        slope = outcome.variance(index)
        effect = theta[t] * slope
        shift = effect * (1 - 2 * outcome.mean(index) if outcome.binomial else 1)
    direct[t] += slope
    # A row moves the index by the hat matrix times its working residual, and theta likewise.
    rows: Ints = np.flatnonzero(~best.separated)
    last, weights = fit.design, design.weights
    basis = np.vstack([last.basis, fit.basis])
    through_index = basis @ ((weights * shift)[rows] / np.sqrt(last.weights)) @ basis
    influence = through_index * fit.residual * last.scale[0] + direct @ weights @ fit.influence
    effect[rows] += influence / weights[rows]
    return ratio_of_means(design, int(fit.targets[t]), effect, np.ones(design.n))
