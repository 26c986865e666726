"""Instrumental variables after selection (Chernozhukov, Hansen and Spindler, 2015)."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.standardize import orthonormal
from econshrink.core.inference.bootstrap import Estimates, Pipeline
from econshrink.core.inference.regression import Regression
from econshrink.core.inference.scores import instrumented
from econshrink.core.lasso.fit import Rule, fit_each
from econshrink.engine.lassos import LASSO, POST
from econshrink.engine.workspace import NEGLIGIBLE
from econshrink.errors import DataError

from .sup_score import SupScore


@dataclass(frozen=True, eq=False)
class Stages:
    """What the selection and the two stages found."""

    fit: Regression | None  # None if the instruments do not identify the effects
    chosen: Flags  # by column, for the outcome and then each treatment
    controls: Ints  # those in the second stage
    instruments: Ints


@dataclass(frozen=True, eq=False)
class LassoIV(Pipeline):
    """Variable 0 is the outcome, and the treatments follow."""

    controls: Ints
    instruments: Ints
    rules: tuple[Rule, ...]  # for the outcome, each treatment, and then all instruments
    select_controls: bool
    select_instruments: bool
    method: str
    takes_counts: ClassVar[bool] = False

    @property
    def targets(self) -> Ints:
        return np.arange(len(self.rules) - 1)

    def fit(self, design: Design) -> Stages:
        targets, values, d = self.targets, design.values, self.targets[1:]
        chosen = np.zeros((len(targets), len(values)), bool)
        instruments = self.instruments[design.scale[self.instruments] > 0]
        if self.select_instruments:
            first = self._lassos(design, d, self.rules[1:-1], np.r_[self.controls, instruments])
            chosen[1:] = first != 0
            instruments = instruments[chosen[:, instruments].any(axis=0)]
        z = values[instruments]
        if self.select_instruments and self.method != "union":  # the optimal instruments
            z = design.combine(first)

        controls, spent = self.controls, None
        if self.select_controls and len(controls):
            if self.select_instruments and self.method != "union":
                rules = (self.rules[0], *[self.rules[-1]] * len(d))
                other = design.replaced(d, z * design.scale[d, None])
                coef = self._lassos(other, targets, rules, controls)
                coef *= (other.scale[targets] / design.scale[targets])[:, None]
            else:
                each = targets if self.select_instruments else np.r_[targets, instruments]
                rules = (*self.rules[:-1], *[self.rules[-1]] * (len(each) - len(targets)))
                coef = self._lassos(design, each, rules, controls)
            chosen |= coef[: len(targets)] != 0
            controls = controls[np.vstack([chosen, coef != 0])[:, controls].any(axis=0)]
            if self.method != "union":
                explained, spent = design.combine(coef), len(controls)
                residuals = values[targets] - explained[: len(targets)]
                z = z - explained[-len(z) :] if len(z) else z
        basis = orthonormal(values[controls])[0]
        if spent is None:
            residuals, z = _net(values[targets], basis), _net(z, basis)

        # Only what the instruments add to the controls can identify an effect.
        excluded = _span(_net(values[instruments], basis), design.n)
        if design.n - design.absorbed <= len(basis) + max(len(excluded), len(d)):
            raise DataError(
                f"No degrees of freedom are left: {design.n:,} rows, {len(controls):,} controls "
                f"and {len(instruments):,} instruments. Select among them, or raise the penalty."
            )
        if np.square(_net(values[:1], basis)).sum() <= NEGLIGIBLE * design.n:
            raise DataError(
                "The outcome is reproduced by the controls: nothing is left to explain."
            )
        fit = None
        if len(_span(z @ excluded.T, design.n)) >= len(d):
            fit = instrumented(design, targets, residuals, _span(z, design.n))
        if fit and spent is None:
            basis = np.vstack([basis, fit.basis])
            fit = replace(fit, design=design, controls=None, basis=basis, spent=0)
        elif fit:
            fit = replace(fit, spent=fit.spent + len(basis))
        return Stages(fit, chosen, controls, instruments)

    def _lassos(self, design: Design, targets: Ints, rules: tuple[Rule, ...], on: Ints) -> Floats:
        weights = np.full((len(targets), len(design.scale)), np.inf)
        weights[:, on] = 1.0
        coef = fit_each(design, None, targets, weights, rules)
        return np.asarray(coef[LASSO if self.method == "lasso" else POST])

    def sup_score(self, design: Design) -> SupScore:
        """Clear the outcome, the treatments and every instrument of the controls.

        No instrument is selected here, and nothing depends on how strong they are.
        """
        targets, controls, values = self.targets, self.controls, design.values
        z = values[self.instruments]
        if self.select_controls and len(controls):
            rules = (*self.rules[:-1], *[self.rules[-1]] * len(z))
            coef = replace(self, method="post-lasso")._lassos(
                design, np.r_[targets, self.instruments], rules, controls
            )
            z -= design.combine(coef[len(targets) :])
            controls = np.flatnonzero(coef[: len(targets)].any(axis=0))
        basis = orthonormal(values[controls])[0]
        z = _net(z, basis)
        z = z[np.einsum("ij,ij->i", z, z) > NEGLIGIBLE * design.n]
        residuals = _net(values[targets], basis) * design.scale[targets, None]
        return SupScore.of(design, residuals, z, len(basis))

    def size(self, design: Design) -> int:
        return len(self.targets) - 1

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        stages, selected = self.fit(design), np.zeros((1, len(design.scale)), bool)
        if stages.fit is None:
            raise DataError("Too few instruments were selected")
        selected[0, np.r_[stages.controls, stages.instruments]] = True
        return Estimates((stages.fit.coef * stages.fit.units)[None], selected, [""])


def first_stage(design: Design, treatments: Ints, stages: Stages) -> tuple[Floats, Floats, Floats]:
    """Return OLS coefficients on the instruments used, partial R squared, and effective F.

    The F statistic is Montiel Olea and Pflueger's (2013). With several treatments, it is taken on
    what the others leave of each, as in Sanderson and Windmeijer (2016).
    """
    basis, count = orthonormal(design.values[stages.controls])[0], len(treatments)
    d, z = (_net(design.values[each], basis) for each in (treatments, stages.instruments))
    span, strength = _span(z, design.n), np.zeros(count)
    moments = d @ span.T
    free = design.n - design.absorbed - len(basis) - len(span)
    for t in range(count if len(span) >= count else 0):
        others = np.arange(count) != t
        own = d[t] - np.linalg.lstsq(moments[others].T, moments[t])[0] @ d[others]
        noise = design.dependence.variances(span * _net(own[None], span)).sum() * design.n / free
        signal = np.square(span @ own).sum() * len(span) / (len(span) - count + 1)
        strength[t] = signal / max(noise, 1e-300)
    coef = np.linalg.lstsq(z.T, d.T, 1e-7)[0] * design.scale[treatments]
    shares = np.square(moments).sum(axis=1) / np.maximum(np.square(d).sum(axis=1), 1e-300)
    return coef / design.scale[stages.instruments, None], shares, strength


def spanned(design: Design, controls: Ints, instruments: Ints) -> bool:
    """Whether all the candidate controls together reproduce the instruments, with rows to spare."""
    if not 0 < len(controls) < min(design.n - design.absorbed, 2000) or not len(instruments):
        return False
    X, z = design.values[controls], design.values[instruments]
    left = z - np.linalg.lstsq(X @ X.T, X @ z.T, 1e-13)[0].T @ X
    return bool(np.square(left).mean() < 1e-9)


def _net(rows: Floats, basis: Floats) -> Floats:
    return rows - rows @ basis.T @ basis


def _span(rows: Floats, n: int) -> Floats:
    """An orthonormal basis, without what is only rounding error in variables of mean square one."""
    sizes, vectors = np.linalg.eigh(rows @ rows.T)
    return orthonormal(vectors.T[sizes > NEGLIGIBLE * n] @ rows)[0]
