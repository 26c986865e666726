"""The steps that the variants of lasso IV are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from typing import ClassVar, Literal, Self

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.rank import net, orthonormal, span
from econshrink.core.design.resample import Resample
from econshrink.core.inference.covariance import Covariance
from econshrink.core.inference.estimate import Estimate, Facts, Guarded
from econshrink.core.inference.freedom import Freedom
from econshrink.core.inference.instruments import two_stages
from econshrink.core.inference.regression import (
    require_noise,
)
from econshrink.core.lasso.equation import Equation, Rule, Selection, among, scaled, union
from econshrink.core.lasso.fit import LassoFit, lassos
from econshrink.errors import NoFreedom

Variant = Literal["post-lasso", "lasso", "union"]
PREDICTED = "predicted "  # before a treatment's name, for the lasso of its instrument


@record
class Unidentified(Estimate):
    """What was selected, where the instruments in use do not identify the effects."""

    count: int  # of the treatments
    n: int
    df: int  # zero if that is a finding, so that no value can be rejected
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
            freedom=Freedom(usual=self.n - 1, given=np.full(self.count, float(self.df))),
        )


@record
class InstrumentalVariables(Guarded[Estimate]):
    """Controls and instruments that are not selected among are used whole."""

    controls: Flags
    instruments: Flags
    rules: Sequence[Rule]  # for the outcome and each treatment
    instrument_rule: Rule  # for an instrument's lasso on the controls
    select_controls: bool
    select_instruments: bool
    variant: Variant | None  # None if there is no lasso
    confining: Mapping[int, bool]  # clusterings that confine the instruments; True for dummies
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

    def rescaled(self, fits: Sequence[Selection], scale: float) -> Self:
        def own(fit: Selection) -> bool:
            return fit.target < len(self.rules) and not str(fit.name).startswith(PREDICTED)

        rest = filterfalse(own, fits)
        rules = [
            scaled(rule, scale, (fit for fit in fits if own(fit) and fit.target == j))
            for j, rule in enumerate(self.rules)
        ]
        return replace(self, rules=rules, instrument_rule=scaled(self.instrument_rule, scale, rest))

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
        design, (controls, instruments) = sample.design, self.in_use(sample, fits)
        basis = orthonormal(design.values[controls])[0]
        excluded = span(net(design.values[instruments], basis), design.n)
        self.require_room(sample, controls, basis, len(excluded))
        # Only what the instruments add to the controls can identify an effect.
        enough = len(span(z @ excluded.T, design.n)) >= len(self.targets) - 1
        fit = two_stages(sample, self.targets[1:], controls, basis, z, left) if enough else None
        selections, used = [each.outline() for each in fits], controls | instruments
        if fit is None:
            return self.unidentified(sample, selections, used, design.n - 1)
        return Estimate(regressions=[fit], selections=selections, selected=used)

    def require_room(self, sample: Resample, controls: Flags, basis: Floats, rank: int) -> None:
        """Refuse controls, with this basis, that leave no rows or nothing of the outcome."""
        design = sample.design
        if design.n - design.absorbed <= len(basis) + max(rank, len(self.targets) - 1):
            raise NoFreedom(
                f"No degrees of freedom are left: {design.n:,} rows, {controls.sum():,} controls "
                f"and {rank:,} more instruments. Select among them, or raise the penalty."
            )
        require_noise(sample, net(design.values[OUTCOME], basis), controls, len(basis))

    def unidentified(
        self, sample: Resample, fits: Sequence[Selection], used: Flags, df: int
    ) -> Unidentified:
        count, n = len(self.targets) - 1, sample.design.n
        return Unidentified(regressions=(), selections=fits, selected=used, count=count, n=n, df=df)


def _lassos(sample: Resample, targets: Ints, rules: Sequence[Rule], on: Flags) -> list[LassoFit]:
    weights, pairs = among(on), zip(targets.tolist(), rules, strict=True)
    return lassos(sample, [Equation(target=j, weights=weights, rule=rule) for j, rule in pairs])
