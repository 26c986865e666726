"""Posterior modes under mixtures of Laplace priors: each EM step is a weighted lasso."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import log, sqrt

import numpy as np

from econshrink.arrays import Floats
from econshrink.core.design.design import Design
from econshrink.core.inference.bootstrap import Estimates, Pipeline
from econshrink.core.lasso.fit import Lassos, checked
from econshrink.core.lasso.plugin import PlugIn
from econshrink.engine.lassos import LASSO, POST, Fits
from econshrink.errors import ConvergenceError

from .method import LassoRegression, Layout

Solver = Callable[[Floats], Floats]  # from each Laplace rate to each |t_j| / sigma


class Mixture(ABC):
    """A prior on each standardized coefficient over sigma."""

    @abstractmethod
    def climb(self, solve: Solver, n: float, p: int) -> dict[str, float]:
        """Solve until the mode is reached, and return the prior's final settings."""


def _settle(solve: Solver, rates: Callable[[Floats], Floats], size: Floats, gap: float) -> Floats:
    for _ in range(5000):
        old, size = size, solve(rates(size))
        if np.abs(size - old).max(initial=0.0) <= gap:
            return size
    raise ConvergenceError("The reweighting did not settle, so there is no estimate.")


@dataclass(frozen=True)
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

        for spike in np.geomspace(min(max(sqrt(n), self.slab), last), last, 20):
            size = _settle(solve, partial(rates, spike), size, 1e-2 / sqrt(n))
        _settle(solve, partial(rates, last), size, 1e-9)
        return {"slab": self.slab, "spike": last, "inclusion": share}


@dataclass(frozen=True)
class InverseGamma(Mixture):
    """The hierarchical adaptive lasso (Lee, Caron, Doucet and Holmes, 2010)."""

    shape: float
    scale: float | None

    def climb(self, solve: Solver, n: float, p: int) -> dict[str, float]:
        scale = self.scale or (self.shape + 1) / sqrt(2 * n * log(2 * max(p, 1)))
        _settle(solve, lambda size: (self.shape + 1) / (scale + size), np.zeros(p), 1e-9)
        return {"shape": self.shape, "scale": scale}


@dataclass(frozen=True, eq=False)
class Mode(Pipeline):
    """The mode given sigma, which is known or else that of the plug-in post-lasso."""

    mixture: Mixture
    weights: Floats  # infinite unless a candidate
    sigma: float | None
    layout: Layout

    def fit(self, design: Design, counts: Floats | None) -> tuple[Lassos, Fits, dict[str, float]]:
        """Return the last lasso, its fit, and the prior's settings."""
        n, unit = design.n if counts is None else float(counts.sum()), design.scale[0]
        lassos = Lassos(np.zeros(1, np.int64), self.weights[None], (PlugIn(),))
        fits = checked(lassos.fit_one(design, counts))
        free = n - design.absorbed - np.count_nonzero(fits.coef[0, POST])
        sigma = self.sigma or unit * sqrt(max(fits.cross[0, 0, 0], 1e-12) * n / max(free, 1))
        usable = fits.loadings[0] < np.inf

        def solve(rates: Floats) -> Floats:
            nonlocal lassos, fits
            weights = np.full((1, len(usable)), np.inf)
            weights[0, usable] = rates
            lassos = replace(lassos.after(fits), weights=weights, rules=(float(sigma / n),))
            fits = checked(lassos.fit_one(design, counts))
            return np.asarray(np.abs(fits.coef[0, LASSO, 0] * fits.scale)[usable] * unit / sigma)

        settings = self.mixture.climb(solve, n, int(usable.sum()))
        return lassos, fits, settings | {"sigma": sigma}

    def size(self, design: Design) -> int:
        return self.layout.size(design)

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        lassos, fits, _ = self.fit(design, counts)
        rows = None if counts is None else counts[None]
        return LassoRegression(lassos, self.layout).estimate(design, rows, fits)
