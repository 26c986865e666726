"""Inference by sample splitting."""

from __future__ import annotations

from typing import Self, Unpack

from econshrink.base.model import read_formula
from econshrink.base.options import Lams, count_splits
from econshrink.base.treatment import TreatmentModel
from econshrink.core.inference.covariance import CovType
from econshrink.data.sample import Data, Roles
from econshrink.errors import DataError

from . import method
from .result import SplitResult

_SPLITS = 25  # enough that the median p-value barely moves with the seed


class SampleSplit(TreatmentModel):
    """Select on one half of the sample and run OLS on the other, over many splits.

    P-values are twice the median over splits (Meinshausen, Meier and Buhlmann, 2009), and
    intervals invert them, so both are conservative. With treatments, the first half runs double
    selection. With ``d=None`` it runs one lasso, and the targets are the candidates themselves:
    each split's p-values are multiplied by the number that it selected, and a column that most
    splits leave out has a p-value of one and an unbounded interval. Other arguments are those of
    `DoubleSelection`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((400, 51))
    >>> pvalues = es.SampleSplit(X[:, 0] + X[:, 1], None, X[:, 1:]).fit().pvalues
    >>> list(pvalues.index[pvalues < 0.05])
    ['x1']
    """

    def __init__(
        self, y: Data, d: Data | None = None, X: Data | None = None, **roles: Unpack[Roles]
    ) -> None:
        if X is None:
            raise TypeError(
                "SampleSplit needs X. Without a treatment, call SampleSplit(y, None, X)."
            )
        variables = {"y": y, "X": X} if d is None else {"y": y, "d": d, "X": X}
        self._read(variables, roles, keep_sparse=True)

    @classmethod
    def from_formula(
        cls, formula: str, data: Data, *, controls: Data | None = None, **roles: Unpack[Roles]
    ) -> Self:
        """Build it from ``"y ~ treatments"`` with `controls`, or from ``"y ~ candidates"``."""
        if controls is None:
            return cls(**read_formula(formula, data, roles, "X"))
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, "d"))

    def fit(
        self,
        *,
        lam: Lams = "plugin",
        splits: int | None = None,
        seed: int = 0,
        cov_type: CovType | None = None,
        n_jobs: int | None = None,
    ) -> SplitResult:
        """Estimate by `splits` random halvings: 25 by default or, with `hac`, one, early and late.

        Clusters stay whole. Other options are those of `CrossFit.fit`.
        """
        sample = self.sample
        if not self.exog_names:
            raise DataError("There is neither a treatment nor a candidate to test.")
        steps = method.SampleSplit(
            equations=self._equations(lam),
            reported=sample.columns("d" if "d" in sample.spans else "X"),
            splits=count_splits(splits, _SPLITS, sample.design.dependence.lags > 0, seed),
            seed=seed,
            cov_type=cov_type,
            n_jobs=n_jobs,
        )
        return SplitResult._of(self, steps, cov_type)
