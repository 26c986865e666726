"""`lasso` and `lassos`: least-squares lassos under any rule for the penalty."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, sqrt

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.rank import NEGLIGIBLE
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.engine.equations import DEPENDENT, INDEPENDENT
from econshrink.errors import NoFreedom, Stalled

from .batch import Batch, far_fewer, inflated_risk, setting_for
from .equation import Equation, Selection, describe, unsettled_after
from .iteration import simulated_setting
from .plugin import PlugIn, Setting
from .tuning import Tuner, Tuning

_AT_ONCE = 32  # equations that share passes over the data; each needs a factor of its own
_REPEATS = 1.1  # less than this is a few rows that happen to agree
_RAISE, _MOST_RAISES = 1.5, 10  # 58-fold in all, which leaves any lasso all but empty


@record
class LassoFit(Selection):
    """A lasso. Coefficients are on the design's variables, whose mean square is one."""

    sample: Resample
    equation: Equation  # with the level that any tuning chose
    setting: Setting
    coefficients: Floats
    post_coefficients: Floats  # OLS on the selected columns
    candidates: Flags  # those offered, less constants and duplicates
    spreads: Floats  # each candidate's, in this resample
    twin: Ints  # a label that copies share
    saturated: bool  # the selection fits every row, so the noise level is unknown

    def residual(self, post: bool = True) -> Floats:
        """The target's residual in every row of the design, in the resample or not."""
        coef = self.post_coefficients if post else self.coefficients
        return self.sample.residual(self.target, coef)

    @cached_property
    def loadings(self) -> Floats:
        """The weight on each column's penalty, in the data's units; infinite unless a candidate."""
        exact = Batch(self.sample, [self.equation], [self.setting], loadings=True).loadings[0]
        standard, unit = self.sample.standard, self.sample.design.scale[self.target]
        exact /= np.where(standard > 0, standard, 1.0)
        return np.asarray(exact * unit if _noise_in_loadings(self.setting) else exact)


def _noise_in_loadings(setting: Setting) -> bool:
    """Whether the loadings carry the target's units, so that the level has none."""
    return setting.loadings in (INDEPENDENT, DEPENDENT) and not setting.root


def lasso(
    sample: Resample, equation: Equation, *, likely: Flags | None = None, may_saturate: bool = False
) -> LassoFit:
    """Fit one lasso. `likely` columns are tried first, which only saves time."""
    return lassos(sample, [equation], likely=likely, may_saturate=may_saturate)[0]


def lassos(
    sample: Resample,
    equations: Sequence[Equation],
    *,
    likely: Flags | None = None,
    may_saturate: bool = False,
) -> list[LassoFit]:
    """Fit several, with shared passes over the data and shared folds."""
    design, fits = sample.design, []
    scratch = Resample(design, sample.counts)  # it gathers Gram matrices, which fits must not keep
    known: dict[tuple[int, bool], Setting] = {}
    for first in range(0, len(equations), _AT_ONCE):
        given = equations[first : first + _AT_ONCE]
        ready, settings, tunings = zip(
            *(_ready(scratch, each, known) for each in given), strict=True
        )
        batch = Batch(sample, ready, settings, likely=likely)
        if batch.stalled.any():
            raise Stalled
        selected, candidates = batch.coefficients[0] != 0, batch.loadings < np.inf
        lams, counts = batch.lam[0].tolist(), batch.n_candidates[0].tolist()
        saturated, settled = batch.saturated[0].tolist(), batch.settled[0].tolist()
        for e, (equation, setting) in enumerate(zip(given, settings, strict=True)):
            name = design.names[equation.target]
            unitless = setting.root or _noise_in_loadings(setting)
            fit = LassoFit(
                target=equation.target,
                name=name,
                rule=describe(equation.rule, design.dependence),
                selected=selected[e],
                lam=lams[e] if unitless else lams[e] * float(design.scale[equation.target]),
                n_candidates=counts[e],
                tuning=tunings[e],
                unsettled_after=unsettled_after(equation.rule, settled[e]),
                sample=sample,
                equation=ready[e],
                setting=setting,
                coefficients=batch.coefficients[0, e],
                post_coefficients=batch.post_coefficients[0, e],
                candidates=candidates[e],
                spreads=batch.spreads,
                twin=batch.twin,
                saturated=saturated[e],
            )
            fit = _best_start(fit) if batch.doubtful[0, e] else fit
            if fit.saturated and not may_saturate:
                raise NoFreedom(
                    f"No degrees of freedom are left: the columns selected for {name!r} fit all "
                    f"{len(sample.rows):,} rows. Raise the penalty, or use fewer candidates."
                )
            fits.append(fit)
    return fits


def _best_start(fit: LassoFit) -> LassoFit:
    """Compare a plug-in's selection with those that it reaches from more cautious starts.

    Among very many candidates, the first fit's lighter penalty admits noise. That shrinks the
    residuals and so the next penalty, which admits more. A far smaller selection replaces it, if
    Foster and George's (1994) risk inflation criterion prefers that. So one that is real stands.
    """
    sample, rule = fit.sample, fit.equation.rule
    assert isinstance(rule, PlugIn)
    rows = _distinct_rows(fit)

    def risk(each: LassoFit) -> float:
        size, error = int(each.selected.sum()), float(sample.times @ each.residual() ** 2)
        if each.saturated or size > CROWDED * rows:
            return inf
        return inflated_risk(error, rows, size, each.n_candidates)

    starts = [replace(rule, first=1.0), replace(rule, first=1.0, initial=0)]
    # Repeated rows, as a bootstrap draws them, inflate every score by this much.
    inflation = sqrt(sample.n / rows)
    if inflation > _REPEATS:
        starts = [replace(each, c=inflation * rule.margin) for each in starts]
    others = lassos(sample, [replace(fit.equation, rule=e) for e in starts], may_saturate=True)
    size = int(fit.selected.sum())
    smaller = (each for each in others if far_fewer(int(each.selected.sum()), size))
    best = min([fit, *smaller], key=risk)
    return fit if best is fit else replace(best, rule=fit.rule, restarted=True)


def _distinct_rows(fit: LassoFit) -> int:
    """How many rows differ in the target or in the selected columns."""
    coef = np.sign(fit.coefficients) * np.cos(np.abs(fit.coefficients))  # an arbitrary mix
    coef[fit.target] = 1.0
    mixed = np.sort(fit.sample.design.values.combine(coef)[fit.sample.rows])
    return 1 + int((np.diff(mixed) > NEGLIGIBLE * np.ptp(mixed)).sum())


def _ready(
    sample: Resample, equation: Equation, known: dict[tuple[int, bool], Setting]
) -> tuple[Equation, Setting, Tuning | None]:
    """Do the part of setting the level that the engine cannot. Equations share a formula's."""
    rule, tuning = equation.rule, None
    if isinstance(rule, Tuner):
        tuning = rule.tune([equation.penalty], sample, equation.target)
        equation = replace(equation, rule=tuning.lam)
    elif isinstance(rule, PlugIn) and not equation.in_engine:
        return equation, simulated_setting(sample, equation, rule), None
    elif isinstance(rule, PlugIn):
        key = id(rule), equation.root
        known[key] = known.get(key) or setting_for(sample, equation)
        return equation, known[key], None
    return equation, setting_for(sample, equation), tuning


def capped_lasso(sample: Resample, equation: Equation) -> LassoFit:
    """A lasso whose plug-in penalty is raised until it selects no more than half of the rows.

    With few rows, overfitted residuals lower the loadings, and so select more, until all fit.
    """
    fit, rule = lasso(sample, equation, may_saturate=True), equation.rule
    for attempt in range(1, _MOST_RAISES + 1):
        if not isinstance(rule, PlugIn) or fit.selected.sum() <= CROWDED * sample.free:
            break
        rule = replace(rule, c=_RAISE * rule.margin, initial=0, first=1.0)
        heavier = lasso(sample, replace(equation, rule=rule), may_saturate=attempt < _MOST_RAISES)
        fit = replace(heavier, rule=fit.rule, raised=True)
    return fit
