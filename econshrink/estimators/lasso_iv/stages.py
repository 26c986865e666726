"""The steps that the variants of lasso IV are made of."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.rank import net, orthonormal, span
from econshrink.core.design.resample import Resample
from econshrink.core.inference.covariance import Covariance
from econshrink.core.inference.estimate import Estimate, Facts, Method
from econshrink.core.inference.freedom import Freedom
from econshrink.core.inference.regression import identified, regress_residuals, require_noise
from econshrink.core.lasso.equation import Equation, Rule, Selection, among, union
from econshrink.core.lasso.fit import LassoFit, lassos
from econshrink.errors import NoFreedom

Variant = Literal["post-lasso", "lasso", "union"]


@record
class Unidentified(Estimate):
    """What was selected, where the instruments in use do not identify the effects."""

    count: int  # of the treatments
    n: int
    failure: str = "too few instruments were selected"

    @cached_property
    def params(self) -> Floats:
        return np.full(self.count, np.nan)

    @property
    def residual(self) -> Floats:
        return np.full(self.n, np.nan)

    @property
    def effective_clusters(self) -> float:
        return np.inf

    def covariance(self, kind: str | None) -> Covariance:
        return Covariance(
            readings=[np.outer(self.params, self.params)],
            kind="none",
            freedom=Freedom(usual=self.n - 1, given=np.full(self.count, self.n - 1.0)),
        )


@record
class InstrumentalVariables(Method[Estimate]):
    """Controls and instruments that are not selected among are used whole."""

    controls: Flags
    instruments: Flags
    rules: Sequence[Rule]  # for the outcome and each treatment
    instrument_rule: Rule  # for an instrument's lasso on the controls
    select_controls: bool
    select_instruments: bool
    variant: Variant | None  # None if there is no lasso
    takes_counts: ClassVar[bool] = False

    @property
    def targets(self) -> Ints:
        """The outcome, and then the treatments."""
        return np.arange(len(self.rules))

    @property
    def title(self) -> str:
        return "Lasso IV" if self.variant else "Two-stage least squares"

    @property
    def facts(self) -> Facts:
        return [("Method", self.variant)] if self.variant else []

    def first_stage(self, sample: Resample) -> list[LassoFit]:
        """A lasso of each treatment on the instruments and the controls."""
        return _lassos(sample, self.targets[1:], self.rules[1:], self.instruments | self.controls)

    def on_controls(self, sample: Resample, targets: Ints, instruments: Ints) -> list[LassoFit]:
        """A lasso on the controls for each of some targets, and then of some instruments."""
        rules = [*(self.rules[t] for t in targets), *[self.instrument_rule] * len(instruments)]
        return _lassos(sample, np.concatenate([targets, instruments]), rules, self.controls)

    def fitted(self, fits: Sequence[LassoFit]) -> Floats:
        """Each lasso's prediction, in the units of its own design."""
        coef = [f.coefficients if self.variant == "lasso" else f.post_coefficients for f in fits]
        return fits[0].sample.design.values.combine(np.array(coef))

    def in_use(self, sample: Resample, fits: Sequence[Selection]) -> tuple[Flags, Flags]:
        """The controls and the instruments for the second stage."""
        chosen, varies = union(fits), sample.design.scale > 0
        controls = self.controls & chosen if self.select_controls else self.controls
        return controls, self.instruments & (chosen if self.select_instruments else varies)

    def two_stages(
        self, sample: Resample, fits: Sequence[Selection], z: Floats, left: Floats | None = None
    ) -> Estimate:
        """Two-stage least squares with the instruments z, and the controls in use.

        If lassos have removed those already, `left` is what they left of the targets.
        """
        design, d = sample.design, self.targets[1:]
        controls, instruments = self.in_use(sample, fits)
        basis, used = orthonormal(design.values[controls])[0], controls | instruments
        cleared = net(design.values[self.targets], basis)
        excluded = span(net(design.values[instruments], basis), design.n)
        if design.n - design.absorbed <= len(basis) + max(len(excluded), len(d)):
            raise NoFreedom(
                f"No degrees of freedom are left: {design.n:,} rows, {controls.sum():,} controls "
                f"and {instruments.sum():,} instruments. Select among them, or raise the penalty."
            )
        require_noise(sample, cleared[0], controls, len(basis))
        own, z = (cleared, net(z, basis)) if left is None else (left, z)
        stage = np.vstack([own[0], own[1:] - net(own[1:], span(z, design.n))])
        # Only what the instruments add to the controls can identify an effect.
        enough = len(span(z @ excluded.T, design.n)) >= len(d)
        selections = [fit.outline() for fit in fits]
        if not (enough and identified(stage @ stage.T / design.n, np.ones(len(stage)))):
            return Unidentified(
                regressions=(), selections=selections, selected=used, count=len(d), n=design.n
            )
        fit = regress_residuals(sample, d, stage, controls, controls, len(basis))
        fit = replace(fit, residual=own[0] - fit.coef @ own[1:], regressors=own[1:])
        if left is None:  # the controls are in the second stage, and have their leverage there
            fit = replace(fit, bases=(basis, *fit.bases), on_residuals=False, spent=0)
        return Estimate(regressions=[fit], selections=selections, selected=used)


def _lassos(sample: Resample, targets: Ints, rules: Sequence[Rule], on: Flags) -> list[LassoFit]:
    weights, pairs = among(on), zip(targets.tolist(), rules, strict=True)
    return lassos(sample, [Equation(target=j, weights=weights, rule=rule) for j, rule in pairs])
