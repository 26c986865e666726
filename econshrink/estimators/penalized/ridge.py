"""Ridge regression and the elastic net."""

from __future__ import annotations

from numpy.typing import ArrayLike

from econshrink.base.options import Lam
from econshrink.core.design.design import Design
from econshrink.core.lasso.penalties import ElasticNetPenalty, Penalty
from econshrink.core.lasso.ridge import RidgePenalty
from econshrink.data.options import Values

from .model import Penalized, one_or_several
from .result import ShrinkageResult


class Ridge(Penalized):
    """Ridge regression: minimize ``RSS/(2n) + lam/2 * sum f_j t_j^2`` (Hoerl and Kennard, 1970).

    Arguments and notation are those of `Lasso`.

    Examples
    --------
    >>> import econshrink as es
    >>> float(es.Ridge([0, 2, 1, 3], [0, 0, 1, 1]).fit(lam=1).params["x1"].round(6))
    0.5
    """

    _title = "Ridge"

    def fit(
        self,
        *,
        lam: Lam = "cv",
        penalty_weights: Values | None = None,
        prior_mean: Values | None = None,
    ) -> ShrinkageResult:
        """Estimate the model. Besides the options of `Lasso.fit`, lam may be "loo".

        That is exact leave-one-out validation, at no more cost than one path.
        """
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights)

    def _penalties(self, design: Design, base: Penalty) -> list[Penalty]:
        return [RidgePenalty(columns=base.columns, weights=base.weights, l1_ratio=0.0)]


class ElasticNet(Penalized):
    """The elastic net (Zou and Hastie, 2005), scaled as in glmnet.

    It minimizes ``RSS/(2n) + lam * sum f_j (a |t_j| + (1 - a) t_j^2 / (2 s_y))``, with ``a`` the
    `l1_ratio` and ``s_y`` the outcome's standard deviation (one, for a likelihood). Arguments and
    notation are those of `Lasso`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 21))
    >>> es.ElasticNet(X[:, 0] + X[:, 1], X[:, 1:]).fit(lam=0.6).selected
    ['x1']
    """

    _title = "Elastic net"

    def fit(
        self,
        *,
        lam: Lam = "cv",
        l1_ratio: ArrayLike = 0.5,
        penalty_weights: Values | None = None,
        prior_mean: Values | None = None,
    ) -> ShrinkageResult:
        """Estimate the model. Several values of `l1_ratio` are tuned over; else see `Lasso.fit`."""
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, l1_ratio=l1_ratio)

    def _penalties(self, design: Design, base: Penalty, l1_ratio: ArrayLike = 0.5) -> list[Penalty]:
        return [
            ElasticNetPenalty(
                columns=base.columns,
                weights=base.weights,
                l1_ratio=mix,
                outcome_scale=base.outcome_scale,
            )
            for mix in one_or_several("l1_ratio", l1_ratio, 1)
        ]
