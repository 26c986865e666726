"""Maximum likelihood with the controls that were selected, and a logit's correction."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.effects import Effects
from econshrink.core.design.families import LEAST_VARIANCE
from econshrink.core.design.incidental import (
    distortion,
    overshoot,
    require_long,
    too_strong,
)
from econshrink.core.design.likelihood import LikelihoodDesign
from econshrink.core.design.rank import independent_mixes, orthonormal, squares
from econshrink.core.design.resample import Resample
from econshrink.core.inference.regression import Regression, regress
from econshrink.errors import NoFreedom, Reproduced, Separation, listing

_MOST_LEFT, _SLIGHT = 1.0, 0.02  # bias to bear: in standard errors, or as a share of the estimate


def maximize(design: LikelihoodDesign, fitted: Ints, treatments: Ints) -> tuple[Regression, Floats]:
    """Fit some variables. Return the last regression, and the index: infinite where separated."""
    if design.n <= design.absorbed + len(fitted):
        raise NoFreedom("No degrees of freedom are left: the selection is as large as the data.")
    root, outcome = np.sqrt(design.weights), design.outcome
    columns = np.vstack([design.basis, orthonormal(design.values[fitted])[0]]) / root
    index = np.where(outcome.y > 0, np.inf, -np.inf)
    if not design.effects:
        coef, rows = outcome.without_separation(columns, design.weights)
        index[rows] = (outcome.offset + coef @ columns)[rows]
    elif (kept := design.profile.informative(columns)).any():
        index[kept] = design.profile.on(kept).maximize(_varying(design, columns, kept))[1]
    if len(rows := np.flatnonzero(np.isfinite(index))):
        with suppress(Reproduced):
            return _last_step(design, fitted, len(treatments), index, rows), index
    name_separating(design, treatments)
    raise Separation(
        f"The effect of {listing(design.named(treatments))} is not identified: with the selected "
        "controls, a treatment predicts some outcomes perfectly (separation), or they reproduce it."
    )


def _last_step(
    design: LikelihoodDesign, fitted: Ints, count: int, index: Floats, rows: Ints
) -> Regression:
    """The weighted regression whose fit is the index. The first `count` variables are its targets.

    A row with a tiny mean may have a huge working outcome, so that is only seen with its weight.
    """
    variance = np.maximum(design.family.variance(index), LEAST_VARIANCE)
    linear = design.least_squares().only(np.r_[OUTCOME, fitted])
    last = linear.take(rows, design.dependence.subset(rows), variance[rows])
    rows = design.places_of(last)
    outcome, index, variance = design.outcome.take(rows), index[rows], variance[rows]
    working = (index - outcome.offset + outcome.residual(index) / variance) * np.sqrt(last.weights)
    last = replace(last, scale=np.r_[1.0, last.scale[1:]])
    last = last.replaced(np.array([OUTCOME]), last.cleared(working[None]))
    fit = regress(Resample(last), np.arange(1, count + 1), np.arange(count + 1, len(last.scale)))
    noise = 1 / (last.scale[OUTCOME] ** 2 * np.average(variance, weights=design.weights[rows]))
    return replace(fit, noise=noise)


def _varying(design: LikelihoodDesign, columns: Floats, kept: Flags) -> Floats:
    """A basis of what the effects leave of some orthonormal columns, on the rows that are kept."""
    if kept.all():
        return columns
    profile, columns = design.profile.on(kept), np.ascontiguousarray(columns[:, kept])
    profile.effects.absorb(columns, profile.weights)
    return independent_mixes(columns * np.sqrt(profile.weights), 1) @ columns


def corrected(
    design: LikelihoodDesign, effects: Effects, fit: Regression, index: Floats, checked: bool
) -> Regression:
    """Take out the bias that a logit's effects cause. If `checked`, refuse where that fails."""
    last = fit.source
    require_long(design)
    rows = design.places_of(last)
    bias = distortion(design, effects, index)[rows] * np.sqrt(last.weights) / last.scale[OUTCOME]
    explained, coef = last.values[OUTCOME] - fit.residual, fit.coef - fit.directions @ bias
    if checked:
        shares = overshoot(effects, rows, explained, bias, fit.directions)
        matters = shares * np.abs(fit.coef) > _MOST_LEFT * np.sqrt(squares(fit.scores))
        if (matters & (shares > _SLIGHT)).any():
            raise too_strong(shares[matters].max())
    kept = 1 - effects.rank / design.n  # about this share of the estimate, and so of its noise
    return replace(fit, coef=coef, residual=kept * fit.residual, noise=kept**2 * (fit.noise or 0))


def name_separating(design: LikelihoodDesign, treatments: Ints) -> None:
    """Refuse by name any treatments that predict some outcomes perfectly, alone or together."""
    for some in (*treatments[:, None], treatments):
        if lost := design.n - len(design.unseparated(design.plain(some))):
            raise Separation(
                f"Separation: {listing(design.named(some))} predicts {lost:,} outcomes perfectly, "
                "so its effect would be infinite. Make it a control, in `always`, which drops "
                "those rows, or use family='gaussian'."
            ) from None
