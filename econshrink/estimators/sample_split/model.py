"""Inference by sample splitting."""

from collections.abc import Hashable
from typing import Any, Self, Unpack

import numpy as np

from econshrink.base.model import read_formula
from econshrink.base.penalties import describe_all
from econshrink.base.treatment import TreatmentModel
from econshrink.core.inference.regression import Covariance
from econshrink.core.inference.scores import with_errors
from econshrink.data.sample import Roles, build_sample
from econshrink.errors import DataError

from . import method as sample_split
from .result import Findings, SplitResult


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

    def __init__(self, y: Any, d: Any = None, X: Any = None, **roles: Unpack[Roles]) -> None:
        if X is None:
            raise TypeError(
                "SampleSplit needs X. Without a treatment, call SampleSplit(y, None, X)."
            )
        self.sample = build_sample(
            {"y": y, "X": X} if d is None else {"y": y, "d": d, "X": X}, roles, keep_sparse=True
        )

    @classmethod
    def from_formula(cls, formula: str, data: Any, *, controls: Any = None, **roles: Any) -> Self:
        """Build it from ``"y ~ treatments"`` with `controls`, or from ``"y ~ candidates"``."""
        if controls is None:
            return cls(**read_formula(formula, data, roles, "X"))
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, "d"))

    @property
    def exog_names(self) -> list[Hashable]:
        """The targets' names."""
        return self.sample.named(self.sample.spans.get("d", self.sample.spans["X"]))

    def fit(
        self,
        *,
        lam: Any = "plugin",
        splits: int | None = None,
        seed: int = 0,
        cov_type: str | None = None,
        n_jobs: int | None = None,
    ) -> SplitResult:
        """Estimate by `splits` random halvings: 25 by default or, with `hac`, one, early and late.

        Clusters stay whole. Other options are those of `CrossFit.fit`.
        """
        from scipy.special import stdtrit

        sample, design = self.sample, self.sample.design
        lassos = self._lassos(lam, cov_type)
        count = self._count_splits(splits, 25, design.dependence.lags > 0, seed)
        reported = sample.columns("d" if "d" in sample.spans else "X")
        if not len(reported):
            raise DataError("There is neither a treatment nor a candidate to test.")
        pipeline = sample_split.SampleSplit(lassos, reported, count, seed)
        each, chosen, matrix, kind = pipeline.fit(design, cov_type, self._jobs(lassos, n_jobs))
        tested = np.isfinite(each.errors)
        df = float(np.median(each.df[tested.any(axis=1)])) if tested.any() else 1.0
        errors = np.diff(each.bounds(0.05))[:, 0] / (2 * stdtrit(df, 0.975))
        found = Covariance(
            np.diag(errors**2) if matrix is None else with_errors(matrix, errors),
            kind or "none",
            df,
        )
        notes = [
            "Splits are combined by twice the median p-value; the std err is the one implied."
        ] * (count > 1)
        if "d" not in sample.spans:
            notes.append(
                "P-values and intervals allow for multiple testing. "
                "Columns that most splits left out are not shown."
            )
        facts = [("Penalty", describe_all(lassos.rules, design.dependence)), ("Splits", str(count))]
        findings = Findings(
            found, lassos.targets, chosen, facts, notes, None, design.dependence.units() / 2
        )
        params = pipeline.estimate(each.params, tested)
        return SplitResult(
            self, "Sample splitting", pipeline, self.exog_names, params, findings, each
        )
