"""Double selection for binary and count outcomes (Belloni, Chernozhukov and Wei, 2016)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.design import OUTCOME, Design, LikelihoodDesign
from econshrink.core.design.duplicates import find_duplicates
from econshrink.core.design.effects import Effects
from econshrink.core.design.families import LEAST_VARIANCE, Family
from econshrink.core.design.incidental import (
    CORRECTED,
    distortion,
    incidental,
    overshoot,
    require_long,
    too_strong,
)
from econshrink.core.design.rank import ROUNDING, independent_mixes, orthonormal, squares
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate, Method
from econshrink.core.inference.guard import ROWS_PER_COLUMN, guard
from econshrink.core.inference.regression import Regression, regress
from econshrink.core.lasso.equation import Selection, among, union
from econshrink.core.lasso.fit import LassoFit, lassos
from econshrink.core.lasso.path_fit import fit_penalty
from econshrink.errors import NoFreedom, Reproduced, Separation, listing

from .method import DoubleSelection

_FEW = 25  # columns of the guard, which are cut to what the events bear, and not combined
_LEAST_WEIGHT = 1e-10  # relative to the largest, so that no row leaves the treatments' lassos
_MOST_LEFT, _SLIGHT = 1.0, 0.02  # bias to bear: in standard errors, or as a share of the estimate
_UNCORRECTED = (
    "Without the correction, a logit's fixed effects inflate its coefficients "
    "(incidental-parameter bias)."
)


@record
class Maximum(Estimate):
    """The unpenalized fit. Its regression is the last step of reweighted least squares."""

    design: LikelihoodDesign
    variables: Ints  # of that design, in the index
    index: Floats
    separated: Flags  # rows that the controls predict perfectly, which carry no information

    @property
    def residual(self) -> Floats:
        return self.design.outcome.residual(self.index)


@record
class LikelihoodSelection(DoubleSelection):
    """Double selection in which the outcome's equation is a logit or a Poisson regression."""

    family: Family
    bias_correction: bool = True
    takes_counts: ClassVar[bool] = False

    exposure = Method.exposure  # the refusal: partial R-squareds are for least squares

    def estimate(self, sample: Resample) -> Maximum:
        design = sample.design
        assert isinstance(design, LikelihoodDesign)
        design = design if sample.full else design.without_separated()  # or the model has done so
        # 1. Select for the outcome, with the treatments unpenalized.
        first = self.equations[0]
        weights = among(find_duplicates(design, first.weights < np.inf).distinct())
        if np.isinf(weights).all():  # nothing to select, so the last step is the only one
            outcome, *treatments = lassos(Resample(design.least_squares()), self.equations)
            return self.refit(Resample(design), outcome.outline(), treatments)
        weights[self.treatments] = 0.0
        penalty = replace(first, weights=weights).penalty
        try:
            fit = fit_penalty(Resample(design), OUTCOME, [penalty], first.rule)
        except Separation:
            _name_separating(design, self.treatments)
            raise
        outcome = fit.outline(selected=fit.selected & (weights > 0))
        # 2. Select for each treatment, with the rows weighted by the outcome's fitted variance.
        variance = design.family.variance(fit.index(post=first.refits))
        variance = np.maximum(variance, _LEAST_WEIGHT * variance.max())
        weighted = design.least_squares().take(np.arange(design.n), design.dependence, variance)
        return self.refit(Resample(design), outcome, lassos(Resample(weighted), self.equations[1:]))

    def refit(
        self, sample: Resample, outcome: Selection, treatments: Sequence[LassoFit]
    ) -> Maximum:
        # 3. Maximize the likelihood with all that was selected.
        design, published = sample.design, union([outcome, *treatments]) | self.keep
        assert isinstance(design, LikelihoodDesign)
        weighted, notes = treatments[0].sample.design, []
        bearable = design.outcome.events / design.family.events_per_column
        guards = self.guard and treatments[0].n_candidates
        controls = published | self._guard(design, weighted, bearable) if guards else published
        fitted = np.r_[self.treatments, np.flatnonzero(controls)]
        if (controls & ~published).sum() > max(bearable, _FEW):
            design, places = _with_predictions(design, weighted, self.treatments, controls)
            fitted = np.r_[self.treatments, np.flatnonzero(published), places]
            notes.append(
                "The guard's controls are too many for the events, so they enter together, as the "
                "treatment that they predict."
            )
        last, index = _maximize(design, fitted, self.treatments)
        separated, cautions = np.isinf(index), []
        if (effects := incidental(design)) and self.bias_correction:
            last = _corrected(design, effects, last, index, sample.full)
            notes.append(CORRECTED)
        elif effects:
            cautions.append(_UNCORRECTED)
        note = (
            f"The selected controls predict {separated.sum():,} outcomes perfectly (separation). "
            "Those rows say nothing about the coefficients, which are estimated on the rest."
        )
        return Maximum(
            regressions=[last],
            selections=[outcome, *treatments],
            selected=controls,
            guarded=bool((controls != published).any()),
            notes=[*notes, note] if separated.any() else notes,
            cautions=cautions,
            design=design,
            variables=fitted,
            index=index,
            separated=separated,
        )

    def _guard(self, design: LikelihoodDesign, weighted: Design, bearable: float) -> Flags:
        """It ranks on all rows alike, blind to the outcome. Those that carry weight limit it."""
        plain = lassos(Resample(design.least_squares()), self.equations[1:])
        added = guard(plain, design.n / np.mean(weighted.weights**2) / ROWS_PER_COLUMN)
        return guard(plain, bearable) if bearable < (added & ~union(plain)).sum() <= _FEW else added

    @property
    def title(self) -> str:
        return super().title + self.family.suffix

    def fast_path(self, design: Design, full: Estimate) -> None:
        return None


def _name_separating(design: LikelihoodDesign, treatments: Ints) -> None:
    """Refuse by name any treatments that predict some outcomes perfectly, alone or together."""
    for some in (*treatments[:, None], treatments):
        if lost := design.n - len(design.unseparated(design.plain(some))):
            raise Separation(
                f"Separation: {listing(design.named(some))} predicts {lost:,} outcomes perfectly, "
                "so its effect would be infinite. Make it a control, in `always`, which drops "
                "those rows, or use family='gaussian'."
            ) from None


def _with_predictions(
    design: LikelihoodDesign, weighted: Design, treatments: Ints, controls: Flags
) -> tuple[LikelihoodDesign, Ints]:
    """Append each treatment's weighted fit on the controls, and say where.

    Net of that one column, a treatment is as unrelated to the controls as net of them all.
    """
    coef = np.zeros((len(treatments), len(controls)))
    coef[:, controls] = np.linalg.lstsq(
        weighted.values[controls].T, weighted.values[treatments].T, ROUNDING**0.5
    )[0].T
    coef = np.array([weighted.in_units(j, each) for j, each in zip(treatments, coef, strict=True)])
    places = len(controls) + np.arange(len(treatments))
    wider = design.only(np.r_[: len(controls), treatments])
    wider = wider.replaced(places, design.values.combine(coef * design.scale))
    wider.explained[:, places] = 0.0
    return wider, places


def _maximize(
    design: LikelihoodDesign, fitted: Ints, treatments: Ints
) -> tuple[Regression, Floats]:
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
    _name_separating(design, treatments)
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


def _corrected(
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
