"""Treatment effects by cross-fitting."""

from __future__ import annotations

from typing import Unpack

from econshrink.base.inference import InferenceResult
from econshrink.base.options import Lams, Learners
from econshrink.base.treatment import TreatmentModel
from econshrink.core.inference.covariance import CovType
from econshrink.data.sample import Data, Roles

from . import method


class CrossFit(TreatmentModel):
    """Double machine learning for the partially linear model (Chernozhukov and others, 2018).

    Each row's outcome and treatment are predicted from the other folds, and the one residual is
    regressed on the other. The arguments are those of `DoubleSelection`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((2000, 52))
    >>> d = X[:, 0] + X[:, 2]
    >>> es.CrossFit(d + X[:, 1] + X[:, 2], d, X[:, 2:]).fit().params.round(1).tolist()
    [1.0]
    """

    def __init__(self, y: Data, d: Data, X: Data, **roles: Unpack[Roles]) -> None:
        self._read({"y": y, "d": d, "X": X}, roles, keep_raw=True)

    def fit(
        self,
        *,
        lam: Lams | None = None,
        learners: Learners | None = None,
        folds: int | Data = 10,
        splits: int | None = None,
        seed: int = 0,
        cov_type: CovType | None = None,
        n_jobs: int | None = None,
    ) -> InferenceResult:
        """Estimate the effects.

        Parameters
        ----------
        lam : float, str, rule, or a mapping
            For the equations that use our lasso, as in `DoubleSelection.fit`. The default,
            "plugin", predicts by post-lasso; any other by the lasso itself. With four folds or
            more, "cv" validates over the other folds; a `CV` makes inner folds of its own.
        learners : object or mapping, optional
            Anything with `fit` and `predict`, for all equations or under "outcome", "treatment"
            or a target's name. It is copied, and sees the candidates and `always` as given (with
            `absorb`, the candidates net of both). A classifier's probabilities are used.
        folds : int, or a label for each row
            Clusters stay whole. With `hac`, folds are stretches of time.
        splits : int, optional
            Random partitions, combined by the median rule: 5, or one if the folds are fixed.
        seed : int
        cov_type : str, optional
            As for `DoubleSelection.fit`. "HC0" is DoubleML's.
        n_jobs : int, optional
            As for `bootstrap`; by default, small problems use one.
        """
        cross_fitting = self._cross_fitting(lam, learners, folds, splits, seed, n_jobs)
        steps = method.CrossFit(equations=self._equations(lam), cross_fitting=cross_fitting)
        return InferenceResult._of(self, steps, cov_type)
