"""The prior whose posterior mode is a penalized fit."""

from math import sqrt
from typing import Any

import numpy as np
from scipy import special, stats


class _ElasticNet(stats.rv_continuous):  # type: ignore[misc]
    """The density proportional to exp(-a |x| - x^2 / 2)."""

    def _logpdf(self, x: Any, a: Any) -> Any:
        return -a * np.abs(x) - x**2 / 2 - np.log(sqrt(2 * np.pi) * special.erfcx(a / sqrt(2)))

    def _pdf(self, x: Any, a: Any) -> Any:
        return np.exp(self._logpdf(x, a))

    def _cdf(self, x: Any, a: Any) -> Any:
        tail = np.exp(special.log_ndtr(-np.abs(x) - a) - special.log_ndtr(-a)) / 2
        return np.where(x < 0, tail, 1 - tail)


def prior(l1: float, l2: float) -> Any:
    """The distribution with density proportional to exp(-l1 |t| - l2 t^2 / 2)."""
    if l2 == 0:
        return stats.laplace(scale=1 / l1)
    if l1 == 0:
        return stats.norm(scale=1 / sqrt(l2))
    return _ElasticNet(name="elastic net")(l1 / sqrt(l2), scale=1 / sqrt(l2))
