"""Instrumental variables with a first stage that leaves each row out, and guarded controls."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from econshrink.arrays import Floats, record
from econshrink.core.design.resample import Resample
from econshrink.core.inference.covariance import Covariance
from econshrink.core.inference.estimate import Estimate
from econshrink.core.inference.guard import guard
from econshrink.core.inference.instruments import JustIdentified, two_stages
from econshrink.core.lasso.equation import Selection, union
from econshrink.core.lasso.fit import LassoFit

from .leave_out import FirstStages, Learned, left_out_parts
from .published import published
from .stages import PREDICTED, InstrumentalVariables

_THRIFT = 0.5  # of the guard's least budget, since learning an instrument spends the rest


@record
class LeftOut(JustIdentified):
    """Each treatment has one instrument, which the other rows predicted."""

    spill: Floats  # each effect's further standard error, from rows that predict each other
    spill_slopes: Floats  # how that changes with each effect's gap

    def under(self, gaps: Floats) -> Self:
        return replace(super().under(gaps), spill=self.spill + self.spill_slopes @ gaps)

    def covariance(self, kind: str | None) -> Covariance:
        """With the term for many instruments (Bekker, 1994; Chao and others, 2012)."""
        found, more = super().covariance(kind), np.outer(self.spill, self.spill)
        return replace(found, readings=[each + more for each in found.readings])


@record
class LassoIV(InstrumentalVariables):
    """The guard changes the default variant's estimate, and only the tests of the others."""

    def estimate(self, sample: Resample) -> Estimate:
        if self.guard and self.variant == "post-lasso":
            return self.left_out(sample)
        return published(self, sample)

    def left_out(self, sample: Resample) -> Estimate:
        design, y, d = sample.design, self.targets[:1], self.targets[1:]
        varies = design.scale > 0
        # 1. Select for the treatments and for the outcome.
        first = self.first_stage(sample) if self.variant else []
        outcome = self.on_controls(sample, y, d[:0]) if self.select_controls else []
        fits: list[Selection] = [*outcome, *first]
        # 2. Predict each treatment from the instruments, net of those controls.
        stages = FirstStages(
            design=design,
            controls=self.in_use(sample, fits)[0] & varies,
            instruments=self.instruments & varies,
            parts=left_out_parts(design, self.confining),
        )
        unused = self.controls & varies & ~stages.controls
        if unused.any() and (inside := stages.inside(unused)).any():
            stages = replace(stages, controls=stages.controls | inside)
        learned, guarded = self._learn(sample, stages, first), False
        # 3. Control also for what predicts those predictions, with the guard, and learn them again.
        if self.select_controls and learned:
            index = np.array([each.coef for each in learned]) @ design.values[stages.instruments]
            other = Resample(design.replaced(d, index * design.scale[d, None]))
            second = self.on_controls(other, d[:0], d)
            fits += [fit.outline(name=f"{PREDICTED}{fit.name}") for fit in second]
            added = guard(second, thrift=_THRIFT) & ~stages.controls
            if guarded := bool(added.any()):
                stages = replace(stages, controls=stages.controls | added)
                learned = self._learn(sample, stages, first)
        # 4. Use them as the instruments.
        return self._instrumented(sample, stages, learned, [fit.outline() for fit in fits], guarded)

    def _learn(
        self, sample: Resample, stages: FirstStages, first: Sequence[LassoFit]
    ) -> list[Learned]:
        """Nothing, from too few instruments. If they are just enough, they serve as they are."""
        self.require_room(sample, stages.controls, stages.basis, 0)
        d, (sizes, components) = self.targets[1:], stages.components
        if len(sizes) > len(d):
            sparse = first if self.select_instruments else [None] * len(d)
            return list(map(stages.learn, d, sparse, strict=True))
        moments = sample.design.values[d] @ components.T if len(sizes) == len(d) else ()
        return [
            Learned(
                coef=stages.z @ (each / sizes @ components),
                values=each @ components,
                spill=np.zeros(sample.design.n),
                dense=1.0,
            )
            for each in moments
        ]

    def _instrumented(
        self,
        sample: Resample,
        stages: FirstStages,
        learned: Sequence[Learned],
        fits: Sequence[Selection],
        guarded: bool,
    ) -> Estimate:
        chosen = stages.instruments & (union(fits) if fits else True)
        z = np.array([each.values for each in learned]).reshape(-1, sample.design.n)
        fit = two_stages(sample, self.targets[1:], stages.controls, stages.basis, z)
        if fit is None:
            return self.unidentified(sample, fits, stages.controls | chosen, df=0)
        dense = chosen.sum() < len(z) or any(each.dense > 1 / 2 for each in learned)
        spill = np.linalg.inv(z @ fit.moved.T) @ np.array([each.spill for each in learned])
        spill *= fit.units[:, None]
        return LeftOut(
            regressions=[fit],
            selections=fits,
            selected=stages.controls | (stages.instruments if dense else chosen),
            guarded=guarded,
            spill=spill @ fit.residual,
            spill_slopes=spill @ fit.moved.T / fit.units,
        )
