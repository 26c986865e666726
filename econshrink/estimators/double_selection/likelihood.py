"""Double selection for binary and count outcomes (Belloni, Chernozhukov and Wei, 2016)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.design import OUTCOME, Design
from econshrink.core.design.duplicates import find_duplicates
from econshrink.core.design.families import Family
from econshrink.core.design.incidental import (
    CORRECTED,
    incidental,
)
from econshrink.core.design.likelihood import LikelihoodDesign
from econshrink.core.design.rank import ROUNDING
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate, Method
from econshrink.core.inference.guard import ROWS_PER_COLUMN, guard
from econshrink.core.lasso.equation import Selection, among, union
from econshrink.core.lasso.fit import LassoFit, lassos
from econshrink.core.lasso.path_fit import fit_penalty
from econshrink.errors import Separation

from .maximum import corrected, maximize, name_separating
from .method import DoubleSelection

_FEW = 25  # columns of the guard, which are cut to what the events bear, and not combined
_LEAST_WEIGHT = 1e-10  # relative to the largest, so that no row leaves the treatments' lassos
_UNCORRECTED = (
    "Without the correction, a logit's fixed effects inflate its coefficients "
    "(incidental-parameter bias)."
)


@record
class Maximum(Estimate):
    """The unpenalized fit. Its regression is the last step of reweighted least squares."""

    design: LikelihoodDesign
    variables: Ints  # of that design, in the index
    index: Floats  # infinite in the rows that the controls predict perfectly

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
            idle = lassos(Resample(design.least_squares()), self.equations)
            return self.refit(Resample(design), idle[0].outline(), idle[1:])
        weights[self.treatments] = 0.0
        penalty = replace(first, weights=weights).penalty
        try:
            fit = fit_penalty(Resample(design), OUTCOME, [penalty], first.rule)
        except Separation:
            name_separating(design, self.treatments)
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
        last, index = maximize(design, fitted, self.treatments)
        separated, cautions = np.isinf(index), []
        if (effects := incidental(design)) and self.bias_correction:
            last = corrected(design, effects, last, index, sample.full)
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
