"""Posterior modes under mixtures of Laplace priors: each EM step is a weighted lasso."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import log, sqrt
from typing import Any

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.equation import Equation, among
from econshrink.core.lasso.fit import lasso
from econshrink.core.lasso.plugin import PlugIn
from econshrink.errors import ConvergenceError

from .method import Shrinkage, Solution

Solver = Callable[[Floats], Floats]  # from each Laplace rate to each |t_j| / sigma


_MOST_STEPS, _RUNGS = 5000, 20  # of EM, and on the ladder of spikes
_ROUGHLY, _EXACTLY = 1e-2, 1e-9  # EM's last change: in standard errors on the way, then in sigmas
_LEAST_NOISE = 1e-12  # share of the outcome's variance, so that a perfect fit still has a penalty


@record
class Mixture(ABC):
    """A prior on each standardized coefficient over sigma."""

    @abstractmethod
    def climb(self, solve: Solver, n: float, p: int) -> dict[str, float]:
        """Solve until the mode is reached, and return the prior's final settings."""

    @abstractmethod
    def prior(self, **settings: float) -> Any:
        """The scipy distribution with those settings, and sigma."""


def _settle(solve: Solver, rates: Callable[[Floats], Floats], size: Floats, gap: float) -> Floats:
    for _ in range(_MOST_STEPS):
        old, size = size, solve(rates(size))
        if np.abs(size - old).max(initial=0.0) <= gap:
            return size
    raise ConvergenceError("The reweighting did not settle, so there is no estimate.")


@record
class TwoLaplaces(Mixture):
    """The spike-and-slab lasso (Rockova and George, 2018), along a ladder of sharper spikes."""

    slab: float
    spike: float | None
    inclusion: float | tuple[float, float] | None

    def climb(self, solve: Solver, n: float, p: int) -> dict[str, float]:
        last, prior = self.spike or max(n, 2 * self.slab), self.inclusion or (1.0, max(p, 1))
        share, size = 0.5 if isinstance(prior, tuple) else prior, np.zeros(p)

        def rates(spike: float, size: Floats) -> Floats:
            nonlocal share
            odds = spike / self.slab * (1 - share) / share * np.exp((self.slab - spike) * size)
            chance = 1 / (1 + odds)
            if isinstance(prior, tuple):  # their conditional mean, given the columns in the model
                share = (prior[0] + chance.sum()) / (sum(prior) + p)
            return np.asarray(self.slab * chance + spike * (1 - chance))

        for spike in np.geomspace(min(max(sqrt(n), self.slab), last), last, _RUNGS):
            size = _settle(solve, partial(rates, spike), size, _ROUGHLY / sqrt(n))
        _settle(solve, partial(rates, last), size, _EXACTLY)
        return {"slab": self.slab, "spike": last, "inclusion": share}

    def prior(self, **settings: float) -> Any:
        from econshrink.report.priors import two_laplaces  # scipy.stats is slow to import

        return two_laplaces(**settings)


@record
class InverseGamma(Mixture):
    """The hierarchical adaptive lasso (Lee, Caron, Doucet and Holmes, 2010)."""

    shape: float
    scale: float | None

    def climb(self, solve: Solver, n: float, p: int) -> dict[str, float]:
        scale = self.scale or (self.shape + 1) / sqrt(2 * n * log(2 * max(p, 1)))
        _settle(solve, lambda size: (self.shape + 1) / (scale + size), np.zeros(p), _EXACTLY)
        return {"shape": self.shape, "scale": scale}

    def prior(self, **settings: float) -> Any:
        from econshrink.report.priors import double_lomax

        return double_lomax(**settings)


@record
class Mode(Shrinkage):
    """The mode given sigma, which is known or else that of the plug-in post-lasso."""

    mixture: Mixture
    candidates: Flags
    sigma: float | None

    def estimate(self, sample: Resample) -> Solution:
        design, n, unit = sample.design, sample.n, sample.design.scale[OUTCOME]
        plain = Equation(target=OUTCOME, weights=among(self.candidates), rule=PlugIn())
        fit = first = lasso(sample, plain)
        noise = max(float(fit.residual() ** 2 @ sample.times) / sample.total, _LEAST_NOISE)
        free, usable = n - design.absorbed - fit.selected.sum(), fit.candidates
        sigma = float(self.sigma or unit * sqrt(noise * n / max(free, 1)))
        lam = sigma / n

        def solve(rates: Floats) -> Floats:
            nonlocal fit
            weights = among(usable)
            weights[usable] = rates
            fit = lasso(sample, replace(plain, weights=weights, rule=lam), likely=fit.selected)
            return np.asarray(np.abs(fit.coefficients * fit.spreads)[usable] * unit / sigma)

        settings = self.mixture.climb(solve, n, int(usable.sum())) | {"sigma": sigma}
        last = replace(fit, rule="posterior mode", twin=first.twin)
        return replace(self.solution(last), settings=settings)
