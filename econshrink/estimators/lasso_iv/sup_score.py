"""Inference that needs no strong instrument (Belloni, Chen, Chernozhukov and Hansen, 2012)."""

from dataclasses import replace
from math import copysign, erfc, inf, sqrt
from statistics import NormalDist

import numpy as np

from econshrink.arrays import TINY, Floats, record
from econshrink.core.design.design import Design
from econshrink.core.design.rank import NEGLIGIBLE, net, orthonormal, squares
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.equation import union

from .stages import InstrumentalVariables

Intervals = list[tuple[float, float]]


@record
class SupScore:
    """With c = (1, -effects), instrument j's score is sums[j] @ c, with variance c @ meat[j] @ c.

    The largest t statistic is compared with Bonferroni's normal bound.
    """

    sums: Floats
    meat: Floats

    @classmethod
    def of(cls, design: Design, method: InstrumentalVariables) -> "SupScore":
        """Clear the outcome, the treatments and every instrument of the controls.

        No instrument is selected here, and nothing depends on how strong they are.
        """
        targets, controls, z = method.targets, method.controls, design.values[method.instruments]
        if method.select_controls:
            fits = method.on_controls(Resample(design), targets, np.flatnonzero(method.instruments))
            z -= replace(method, variant="post-lasso").fitted(fits[len(targets) :])
            controls = union(fits[: len(targets)])
        basis, dependence = orthonormal(design.values[controls])[0], design.dependence
        z, residuals = (
            net(z, basis),
            net(design.values[targets], basis) * design.scale[targets, None],
        )
        z = z[squares(z) > NEGLIGIBLE * design.n]
        factors = np.array([dependence.factor(z * residual) for residual in residuals])
        spent = len(basis) + (len(design.basis) if dependence.clustered else design.absorbed)
        meat = np.einsum("ajg,bjg->jab", factors, factors) * design.n / max(design.n - spent, 1)
        return cls(sums=z @ residuals.T, meat=meat)

    def test(self, effects: Floats) -> tuple[float, float]:
        """Return the largest |t| at these effects, and its p-value."""
        c = np.r_[1.0, -effects]
        t = np.abs(self.sums @ c) / np.sqrt(np.maximum(self.meat @ c @ c, TINY))
        largest = float(t.max(initial=0.0))
        return largest, min(max(len(t), 1) * erfc(largest / sqrt(2)), 1.0)

    def intervals(self, alpha: float) -> Intervals:
        """All values of one effect that are not rejected: each instrument bounds a quadratic."""
        critical = NormalDist().inv_cdf(alpha / (2 * max(len(self.sums), 1)))
        forms = self.sums[:, :, None] * self.sums[:, None] - critical**2 * self.meat
        rejected = sorted(
            each for (c, b), (_, a) in forms.tolist() for each in _where_positive(a, b, c)
        )
        kept, reached = [], -inf
        for low, high in rejected:
            if low > reached:
                kept.append((reached, low))
            reached = max(reached, high)
        return [*kept, (reached, inf)] if reached < inf else kept


def _where_positive(a: float, b: float, c: float) -> Intervals:
    """Where a x^2 - 2 b x + c > 0."""
    if b * b <= a * c:
        return [(-inf, inf)] if a > 0 or c > 0 else []
    q = b + copysign(sqrt(b * b - a * c), b)
    low, high = sorted([c / q, q / a if a else copysign(inf, q)])
    outside = [(start, end) for start, end in ((-inf, low), (high, inf)) if start < end]
    return [(low, high)] if a < 0 else outside
