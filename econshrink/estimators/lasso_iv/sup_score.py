"""Inference that needs no strong instrument (Belloni, Chen, Chernozhukov and Hansen, 2012)."""

from dataclasses import dataclass
from math import copysign, erfc, inf, sqrt
from statistics import NormalDist

import numpy as np

from econshrink.arrays import Floats
from econshrink.core.design.design import Design

Intervals = list[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class SupScore:
    """With c = (1, -effects), instrument j's score is sums[j] @ c, with variance c @ meat[j] @ c.

    The largest t statistic is compared with Bonferroni's normal bound.
    """

    sums: Floats
    meat: Floats

    @classmethod
    def of(cls, design: Design, residuals: Floats, z: Floats, spent: int) -> "SupScore":
        """From the outcome's, treatments' and instruments' residuals on `spent` controls."""
        dependence = design.dependence
        factors = np.array([dependence.factor(z * residual) for residual in residuals])
        spent += len(design.basis) if len(dependence.groups) else design.absorbed
        meat = np.einsum("ajg,bjg->jab", factors, factors) * design.n / max(design.n - spent, 1)
        return cls(z @ residuals.T, meat)

    def test(self, effects: Floats) -> tuple[float, float]:
        """Return the largest |t| at these effects, and its p-value."""
        c = np.r_[1.0, -effects]
        t = np.abs(self.sums @ c) / np.sqrt(np.maximum(self.meat @ c @ c, 1e-300))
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
        return kept + [(reached, inf)] * (reached < inf)


def _where_positive(a: float, b: float, c: float) -> Intervals:
    """Where a x^2 - 2 b x + c > 0."""
    if b * b <= a * c:
        return [(-inf, inf)] * (a > 0 or c > 0)
    q = b + copysign(sqrt(b * b - a * c), b)
    low, high = sorted([c / q, q / a if a else copysign(inf, q)])
    outside = [(-inf, low)] * (low > -inf) + [(high, inf)] * (high < inf)
    return [(low, high)] if a < 0 else outside
