"""Bayesian variable selection, and its two relatives that report a posterior mode."""

from dataclasses import replace
from typing import Any, Literal, NoReturn, Unpack

import numpy as np

from econshrink.core.design.duplicates import distinct
from econshrink.data.sample import Roles
from econshrink.errors import DataError, check_between, check_choice, check_count, warn
from econshrink.estimators.penalized.base import Candidates, Penalized
from econshrink.estimators.penalized.method import Layout
from econshrink.estimators.penalized.modes import InverseGamma, Mixture, Mode, TwoLaplaces
from econshrink.estimators.penalized.result import ShrinkageResult

from . import method as spike_slab
from .result import SpikeSlabResult

_ENUMERATED, _MOST_ENUMERATED = 25, 30


def _inclusion_prior(given: Any) -> spike_slab.InclusionPrior:
    if isinstance(given, tuple | list) and len(given) == 2:
        for value in given:
            check_between("Each of inclusion_prior's (a, b)", value, 0)
        a, b = given
        return float(a), float(b)
    check_between("inclusion_prior, unless a pair (a, b),", given, 0, 1)
    return float(given)


class SpikeSlab(Candidates):
    """Bayesian variable selection: each coefficient is zero, or else drawn from a normal slab.

    The intercept, `always`, the fixed effects and log sigma have flat priors, so the coefficients
    and sigma integrate out (George and McCulloch, 1997; Fernandez, Ley and Steel, 2001).

    Parameters
    ----------
    y, X : array_like
        The outcome, and the candidate columns.
    **roles
        As for `DoubleSelection`. Errors are independent, so `cluster` and `hac` are refused.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 11))
    >>> result = es.SpikeSlab(X[:, 0] + X[:, 1], X[:, 1:]).fit()
    >>> result.selected, round(float(result.inclusion["x1"]), 3)
    (['x1'], 1.0)
    """

    def __init__(self, y: Any, X: Any, **roles: Unpack[Roles]) -> None:
        for role in "cluster", "hac":
            if roles.get(role) is not None:
                raise ValueError(
                    f"SpikeSlab takes no `{role}`: its likelihood has independent errors. For "
                    "dependent rows, use Lasso(...).fit().bootstrap().inclusion."
                )
        self._build(y, X, roles)

    def fit(
        self,
        *,
        g: float | None = None,
        slab_variance: float | None = None,
        inclusion_prior: float | tuple[float, float] | None = None,
        method: Literal["enumerate", "gibbs"] | None = None,
        chains: int | None = None,
        sweeps: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> SpikeSlabResult:
        """Compute the posterior.

        Parameters
        ----------
        g : float, optional
            Zellner's slab, with covariance ``g sigma^2 (X'X)^-1``. The default is g = n.
        slab_variance : float, optional
            Or an independent slab: a standardized coefficient has ``sigma^2 * slab_variance``.
        inclusion_prior : float or (a, b), optional
            Each column's prior probability, or a beta prior on it. The default has a = 1, and
            expects half of the columns, but no more than one for ten rows.
        method : {"enumerate", "gibbs"}, optional
            All models, exactly: the default up to 25 candidates, and allowed up to 30.
        chains, sweeps : int, optional
            For the sampler. By default four chains run until every inclusion probability has a
            Monte Carlo error under 0.003 and R-hat under 1.01.
        seed : int
            For the sampler, and for the draws behind the intervals.
        n_jobs : int, optional
            As for a result's `bootstrap`.
        """
        design = self.sample.design
        columns = np.flatnonzero(distinct(design, self._candidates(1)[0]) < np.inf)
        p, n = len(columns), design.n
        if not p:
            raise DataError("There is no candidate to select among.")
        if g is not None and slab_variance is not None:
            raise ValueError("Give `g` or `slab_variance`, not both.")
        if slab_variance is None:
            g = n if g is None else g
            check_between("g", g, 0)
        else:
            check_between("slab_variance", slab_variance, 0, 1e8 / n)
        default = (1, max(10 * p / n - 1, 1))
        prior = _inclusion_prior(default if inclusion_prior is None else inclusion_prior)
        if method is None:
            method = "enumerate" if p <= _ENUMERATED and not (chains or sweeps) else "gibbs"
        check_choice("method", method, ("enumerate", "gibbs"))
        check_count("seed", seed, 0)
        if method == "enumerate" and p > _MOST_ENUMERATED:
            raise ValueError(
                f"{p:,} candidates make 2^{p} models: too many to enumerate, as the limit is "
                f"{_MOST_ENUMERATED} candidates. Use method='gibbs'."
            )
        for option, value, least in ("chains", chains, 2), ("sweeps", sweeps, 16):
            if value is not None:
                check_count(option, value, least)
                if method == "enumerate":
                    raise ValueError(f"`{option}` is for method='gibbs'.")

        post = spike_slab.posterior(design, columns, g, slab_variance, prior)
        facts = [("Slab", f"g = {g:.6g}" if g else f"variance {slab_variance:.4g}")]
        notes = ["The weights act as precisions in the likelihood."] * bool(np.ptp(design.weights))
        if method == "enumerate":
            found = spike_slab.enumerate_all(post, n_jobs)
            facts.append(("Models enumerated", f"{2**p:,}"))
        else:
            found = spike_slab.sample(post, chains or 4, sweeps, seed, n_jobs)
            facts.append(("Chains x sweeps", f"{chains or 4} x {found.sweeps:,}"))
            assert found.diagnostics is not None
            error, _, rhat = found.diagnostics.max(axis=1)
            if rhat > 1.05 or (not sweeps and error > 2 * spike_slab.PRECISION):
                notes.append(
                    f"The chains have not mixed: R-hat is up to {rhat:.2f}, and Monte Carlo errors "
                    f"up to {error:.3f}. Raise `sweeps`, or see `diagnostics`."
                )
                warn(notes[-1])
        layout = Layout(self._reported, np.zeros(len(design.scale)))
        return SpikeSlabResult(
            self, "Spike and slab", prior, post, found, columns, layout, seed, facts, notes
        )


class _PosteriorMode(Penalized):
    """A lasso whose weights are those of a mixture prior's last EM step."""

    _families = ("gaussian",)

    def path(self, lams: Any = None, **options: Any) -> NoReturn:
        """Not available: the prior sets the penalty."""
        raise ValueError(f"{type(self).__name__} has no path, as its prior sets the penalty.")

    def _climb(self, mixture: Mixture, sigma: float | None, prior: str) -> ShrinkageResult:
        if sigma is not None:
            check_between("sigma", sigma, 0)
        design, layout = self._centred(None)
        pipeline = Mode(mixture, self._candidates(1)[0], sigma, layout)
        lassos, fits, settings = pipeline.fit(design, None)
        solution = self._lasso_solution(design, layout, lassos, fits)
        solution = replace(solution, rule="posterior mode", mixture=(prior, settings))
        return self._result(pipeline, design, layout, solution)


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
        inclusion_prior: float | tuple[float, float] | None = None,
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
        prior = None if inclusion_prior is None else _inclusion_prior(inclusion_prior)
        return self._climb(TwoLaplaces(slab, spike, prior), sigma, "two_laplaces")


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
        return self._climb(InverseGamma(shape, scale), sigma, "double_lomax")
