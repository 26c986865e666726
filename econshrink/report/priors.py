"""The prior whose posterior mode is a penalized fit."""

from collections.abc import Hashable
from math import sqrt
from typing import Any

import numpy as np
from scipy import special, stats

_NAMES = {"norm": "normal", "laplace": "Laplace", "lognorm": "log-normal"}


class _ElasticNet(stats.rv_continuous):  # type: ignore[misc]
    """The density proportional to exp(-a |x| - x^2 / 2)."""

    def _logpdf(self, x: Any, a: Any) -> Any:
        return -a * np.abs(x) - x**2 / 2 - np.log(sqrt(2 * np.pi) * special.erfcx(a / sqrt(2)))

    def _pdf(self, x: Any, a: Any) -> Any:
        return np.exp(self._logpdf(x, a))

    def _cdf(self, x: Any, a: Any) -> Any:
        tail = np.exp(special.log_ndtr(-np.abs(x) - a) - special.log_ndtr(-a)) / 2
        return np.where(x < 0, tail, 1 - tail)


def prior(l1: float, l2: float, center: float = 0.0) -> Any:
    """The distribution with density proportional to exp(-l1 |t| - l2 t^2 / 2)."""
    if l2 == 0:
        return stats.laplace(loc=center, scale=1 / l1)
    if l1 == 0:
        return stats.norm(loc=center, scale=1 / sqrt(l2))
    return _ElasticNet(name="elastic net")(l1 / sqrt(l2), loc=center, scale=1 / sqrt(l2))


class _TwoLaplaces(stats.rv_continuous):  # type: ignore[misc]
    """Rate one with probability `share`, and otherwise rate `ratio`."""

    def _pdf(self, x: Any, share: Any, ratio: Any) -> Any:
        return share * stats.laplace.pdf(x) + (1 - share) * stats.laplace.pdf(x, 0, 1 / ratio)

    def _cdf(self, x: Any, share: Any, ratio: Any) -> Any:
        return share * stats.laplace.cdf(x) + (1 - share) * stats.laplace.cdf(x * ratio)


class _DoubleLomax(stats.rv_continuous):  # type: ignore[misc]
    """The density proportional to (1 + |x|)^-(a + 1)."""

    def _pdf(self, x: Any, a: Any) -> Any:
        return stats.lomax.pdf(np.abs(x), a) / 2

    def _cdf(self, x: Any, a: Any) -> Any:
        return (1 + np.sign(x) * stats.lomax.cdf(np.abs(x), a)) / 2


def two_laplaces(slab: float, spike: float, inclusion: float, sigma: float) -> Any:
    """The spike-and-slab lasso's prior."""
    return _TwoLaplaces(name="spike and slab")(inclusion, spike / slab, scale=sigma / slab)


def double_lomax(shape: float, scale: float, sigma: float) -> Any:
    """The hierarchical adaptive lasso's prior."""
    return _DoubleLomax(name="double Lomax")(shape, scale=scale * sigma)


class _AboveZero(stats.rv_continuous):  # type: ignore[misc]
    """Another distribution, given that it is positive."""

    def __init__(self, whole: Any = None, **options: Any) -> None:
        super().__init__(**options)
        self.whole = whole

    def _updated_ctor_param(self) -> dict[str, Any]:  # freezing builds a copy from these
        return {**super()._updated_ctor_param(), "whole": self.whole}

    def _pdf(self, x: Any) -> Any:
        return self.whole.pdf(x) / self.whole.sf(0)

    def _cdf(self, x: Any) -> Any:
        return 1 - self.whole.sf(x) / self.whole.sf(0)


def of_power(center: float, strength: float, power: float, mix: float, positive: bool) -> Any:
    """The prior exp(-strength * (mix |t|^power + (1 - mix) t^2)), with t = theta - center."""
    if power in (1, 2):
        l1 = strength * mix * (power == 1)
        whole = prior(l1, 2 * (strength - l1), center)
    else:
        whole = stats.gennorm(power, loc=center, scale=strength ** (-1 / power))
    return (
        _AboveZero(whole, a=0.0, name=f"positive part of {_text(whole)}")() if positive else whole
    )


def _text(frozen: Any) -> str:
    if not hasattr(frozen, "dist"):
        return type(frozen).__name__
    parts = [f"{value:.4g}" for value in frozen.args if np.ndim(value) == 0]
    parts += [f"{name}={value:.4g}" for name, value in frozen.kwds.items() if np.ndim(value) == 0]
    name = str(_NAMES.get(frozen.dist.name, frozen.dist.name))
    return f"{name}({', '.join(parts)})" if parts else name


class Priors(dict[Hashable, Any]):
    """A scipy distribution, or None, for each parameter."""

    def __init__(self, distributions: dict[Hashable, Any], otherwise: str) -> None:
        super().__init__(distributions)
        self.otherwise = otherwise

    def __repr__(self) -> str:
        groups: dict[str, list[str]] = {}
        for name, each in self.items():
            groups.setdefault(_text(each) if each else self.otherwise, []).append(str(name))
        return "; ".join(f"{', '.join(names)}: {text}" for text, names in groups.items())
