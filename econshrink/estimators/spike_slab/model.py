"""Bayesian variable selection."""

from __future__ import annotations

from typing import ClassVar, Literal, Unpack

import numpy as np

from econshrink.base.model import CandidateModel
from econshrink.base.options import InclusionPrior, read_inclusion_prior
from econshrink.core.design.layout import Layout
from econshrink.data.sample import Data, Roles
from econshrink.errors import DataError, check_between, check_choice, check_count, warn

from . import method as steps
from .result import SpikeSlabResult

_ENUMERATED, _MOST_ENUMERATED = 25, 30  # candidates: enumeration takes seconds, and a minute
_CHAINS, _UNMIXED = 4, 1.05  # the usual number, and the R-hat above which they are warned of
_ROWS_PER_COLUMN = 10  # the default prior expects no larger a model
_WIDEST_SLAB = 1e8  # times 1 / n; past it the ridge is lost in rounding


class SpikeSlab(CandidateModel):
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

    _refuses: ClassVar = dict.fromkeys(
        ("cluster", "hac"),
        "its likelihood has independent errors. For dependent rows, use "
        "Lasso(...).fit().bootstrap().inclusion.",
    )

    def __init__(self, y: Data, X: Data, **roles: Unpack[Roles]) -> None:
        self._read({"y": y, "X": X}, roles)

    def fit(
        self,
        *,
        g: float | None = None,
        slab_variance: float | None = None,
        inclusion_prior: InclusionPrior | None = None,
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
        columns = np.flatnonzero(self.sample.duplicates.distinct())
        p, n = len(columns), design.n
        if not p:
            raise DataError("There is no candidate to select among.")
        if g is not None and slab_variance is not None:
            raise ValueError("Give `g` or `slab_variance`, not both.")
        if slab_variance is None:
            g = n if g is None else g
            check_between("g", g, 0)
        else:
            check_between("slab_variance", slab_variance, 0, _WIDEST_SLAB / n)
        default = (1, max(_ROWS_PER_COLUMN * p / n - 1, 1))
        prior = read_inclusion_prior(default if inclusion_prior is None else inclusion_prior)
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

        post = steps.posterior(design, columns, g, slab_variance, prior)
        facts = [("Slab", f"g = {g:.6g}" if g else f"variance {slab_variance:.4g}")]
        notes = (
            ["The weights act as precisions in the likelihood."] if np.ptp(design.weights) else []
        )
        if method == "enumerate":
            found = steps.enumerate_all(post, n_jobs)
            facts.append(("Models enumerated", f"{2**p:,}"))
        else:
            found = steps.sample(post, chains or _CHAINS, sweeps, seed, n_jobs)
            facts.append(("Chains x sweeps", f"{chains or _CHAINS} x {found.sweeps:,}"))
            assert found.diagnostics is not None
            error, _, rhat = found.diagnostics.max(axis=1)
            if rhat > _UNMIXED or (not sweeps and error > 2 * steps.PRECISION):
                notes.append(
                    f"The chains have not mixed: R-hat is up to {rhat:.2f}, and Monte Carlo errors "
                    f"up to {error:.3f}. Raise `sweeps`, or see `diagnostics`."
                )
                warn(notes[-1])
        layout = Layout(reported=self._reported, prior=np.zeros(len(design.scale)))
        return SpikeSlabResult(
            model=self,
            inclusion_prior=prior,
            _posterior=post,
            _averages=found,
            _columns=columns,
            _layout=layout,
            _seed=seed,
            _facts=facts,
            _notes=notes,
        )
