"""The relatives of spike and slab that report a posterior mode."""

from __future__ import annotations

from typing import Any, NoReturn

from numpy.typing import ArrayLike

from econshrink.base.options import InclusionPrior, read_inclusion_prior
from econshrink.errors import check_between

from .model import Penalized
from .modes import InverseGamma, Mixture, Mode, TwoLaplaces
from .result import ShrinkageResult


class _PosteriorMode(Penalized):
    """A lasso whose weights are those of a mixture prior's last EM step."""

    _families = ("gaussian",)

    def path(self, lams: ArrayLike | None = None, **options: Any) -> NoReturn:
        """Not available: the prior sets the penalty."""
        raise ValueError(f"{type(self).__name__} has no path, as its prior sets the penalty.")

    def _climb(self, mixture: Mixture, sigma: float | None) -> ShrinkageResult:
        if sigma is not None:
            check_between("sigma", sigma, 0)
        design, layout = self._centred(None)
        candidates, name = self.sample.candidates, self._title
        steps = Mode(name=name, layout=layout, mixture=mixture, candidates=candidates, sigma=sigma)
        return self._run(steps, design)


class SpikeSlabLasso(_PosteriorMode):
    """The mode under a mixture of a wide and a narrow Laplace prior (Rockova and George, 2018).

    Large coefficients meet the slab's light penalty, and small ones the spike's. The spike is
    sharpened in 20 steps, each starting from the last mode. The arguments are those of `Lasso`,
    for least squares.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 301))
    >>> es.SpikeSlabLasso(X[:, 0] + 2 * X[:, 1], X[:, 1:]).fit().selected
    ['x1']
    """

    _title = "Spike-and-slab lasso"

    def fit(
        self,
        *,
        slab: float = 1.0,
        spike: float | None = None,
        inclusion_prior: InclusionPrior | None = None,
        sigma: float | None = None,
    ) -> ShrinkageResult:
        """Find the mode.

        Parameters
        ----------
        slab, spike : float
            The Laplace rates of a standardized coefficient over sigma. The spike's default is n.
        inclusion_prior : float or (a, b), optional
            As for `SpikeSlab.fit`. The default is (1, p).
        sigma : float, optional
            The noise's standard deviation; by default that of the plug-in post-lasso.
        """
        check_between("slab", slab, 0)
        if spike is not None:
            check_between("spike", spike, slab, closed=True)
        prior = None if inclusion_prior is None else read_inclusion_prior(inclusion_prior)
        return self._climb(TwoLaplaces(slab=slab, spike=spike, inclusion=prior), sigma)


class HierarchicalLasso(_PosteriorMode):
    """The hierarchical adaptive lasso (Lee, Caron, Doucet and Holmes, 2010).

    Each coefficient has a Laplace prior whose own scale is inverse gamma. That amounts to the
    penalty ``(shape + 1) log(scale + |t_j| / sigma)``, whose mode is sought from zero. The
    arguments are those of `Lasso`, for least squares.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 301))
    >>> es.HierarchicalLasso(X[:, 0] + 2 * X[:, 1], X[:, 1:]).fit().selected
    ['x1']
    """

    _title = "Hierarchical adaptive lasso"

    def fit(
        self, *, shape: float = 2.0, scale: float | None = None, sigma: float | None = None
    ) -> ShrinkageResult:
        """Find the mode. `sigma` is as for `SpikeSlabLasso.fit`.

        The default `scale` makes the first step a lasso at ``sigma sqrt(2 log(2p) / n)``.
        """
        check_between("shape", shape, 0)
        if scale is not None:
            check_between("scale", scale, 0)
        return self._climb(InverseGamma(shape=shape, scale=scale), sigma)
