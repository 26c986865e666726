"""Inference that needs no strong instrument (Belloni, Chen, Chernozhukov and Hansen, 2012)."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from math import copysign, erfc, inf, sqrt
from statistics import NormalDist

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, record
from econshrink.core.design.dependence import readings
from econshrink.core.design.design import Design
from econshrink.core.design.rank import NEGLIGIBLE, net, orthonormal, squares
from econshrink.core.design.resample import Resample
from econshrink.core.inference.covariance import CONVENTIONAL, small_sample, variance_of
from econshrink.core.lasso.equation import union

from .stages import InstrumentalVariables

Intervals = list[tuple[float, float]]


@record
class SupScore:
    """With b = (1, -effects), instrument j's score is sums[j] @ b.

    Its variance is the largest b @ meat[j] @ b among the meats: one, or three for two-way clusters.
    The largest t statistic is compared with c times Bonferroni's normal bound.
    """

    sums: Floats
    meats: Floats
    conventional: bool  # or else the first of three, wherever that is positive

    @classmethod
    def of(
        cls, design: Design, method: InstrumentalVariables, kind: str | None, used: Flags
    ) -> SupScore:
        """Clear the outcome, the treatments and every instrument of the controls.

        No instrument is selected here, and nothing depends on how strong they are.
        """
        targets, controls, z = method.targets, method.controls, design.values[method.instruments]
        if method.select_controls:
            fits = method.on_controls(Resample(design), targets, np.flatnonzero(method.instruments))
            z -= replace(method, variant="post-lasso").fitted(fits[len(targets) :])
            controls = union(fits[: len(targets)]) | (used & method.guard)
        basis, dependence = orthonormal(design.values[controls])[0], design.dependence
        z, residuals = (
            net(z, basis),
            net(design.values[targets], basis) * design.scale[targets, None],
        )
        z = z[squares(z) > NEGLIGIBLE * design.n]
        terms = zip(*(dependence.terms(z * residual) for residual in residuals), strict=True)
        meats = readings([np.einsum("ajg,bjg->jab", each, each) for each in map(np.array, terms)])
        factor = small_sample(design, design.n - design.absorbed - len(basis), kind)
        return cls(
            sums=z @ residuals.T, meats=np.array(meats) * factor, conventional=kind in CONVENTIONAL
        )

    def test(self, effects: Floats, c: float) -> tuple[float, float]:
        """Return the largest |t| at these effects, and its p-value."""
        at = np.r_[1.0, -effects]
        variances = variance_of(list(self.meats @ at @ at), self.conventional)
        t = np.abs(self.sums @ at) / np.sqrt(np.maximum(variances, TINY))
        largest = float(t.max(initial=0.0))
        return largest, min(max(len(t), 1) * erfc(largest / c / sqrt(2)), 1.0)

    def intervals(self, alpha: float, c: float) -> Intervals:
        """All values of one effect that are not rejected: each instrument bounds a quadratic."""
        critical = c * NormalDist().inv_cdf(alpha / (2 * max(len(self.sums), 1)))
        forms = self.sums[:, :, None] * self.sums[:, None] - critical**2 * self.meats
        rejected = []
        for own, meat in zip(forms.swapaxes(0, 1), self.meats[0], strict=True):
            rejected += _all_positive(own)
            if self.conventional and len(own) > 1:
                rejected += _all_positive([own[0], meat])
        kept, reached = [], -inf
        for low, high in sorted(rejected):
            if low > reached:
                kept.append((reached, low))
            reached = max(reached, high)
        return [*kept, (reached, inf)] if reached < inf else kept


def _all_positive(forms: Iterable[Floats]) -> Intervals:
    """Where each of some quadratic forms in (1, -x) is positive."""
    each = (form.tolist() for form in forms)
    return reduce(_shared, (_where_positive(a, b, c) for (c, b), (_, a) in each))


def _shared(first: Intervals, second: Intervals) -> Intervals:
    pairs = ((max(a, c), min(b, d)) for a, b in first for c, d in second)
    return [(low, high) for low, high in pairs if low < high]


def _where_positive(a: float, b: float, c: float) -> Intervals:
    """Where a x^2 - 2 b x + c > 0."""
    if b * b <= a * c * (1 + NEGLIGIBLE):
        return [(-inf, inf)] if a > 0 or c > 0 else []
    q = b + copysign(sqrt(b * b - a * c), b)
    low, high = sorted([c / q, q / a if a else copysign(inf, q)])
    outside = [(start, end) for start, end in ((-inf, low), (high, inf)) if start < end]
    return [(low, high)] if a < 0 else outside
