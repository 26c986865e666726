"""Treatment effects by cross-fitting."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from econshrink.arrays import Flags, Floats
from econshrink.base.model import by_equation
from econshrink.base.penalties import describe
from econshrink.base.treatment import TreatmentModel
from econshrink.core.design.resample import Resample
from econshrink.core.inference import cross_fitting as cross_fit
from econshrink.core.inference.regression import Regression, effective_clusters
from econshrink.core.inference.scores import median_rule
from econshrink.data.sample import Roles, build_sample
from econshrink.errors import check_count
from econshrink.estimators.sample_split.result import EffectResult, Findings


class CrossFitted(TreatmentModel):
    """A model whose nuisance functions are learnt out of fold."""

    def _cross_fit(
        self,
        lam: Any,
        learners: Any,
        folds: Any,
        splits: int | None,
        seed: int,
        cov_type: str | None,
    ) -> cross_fit.CrossFit:
        """Check the options."""
        sample, design = self.sample, self.sample.design
        lassos = self._lassos(self._default_rule if lam is None else lam, cov_type)
        learners = tuple(by_equation(learners, "learners", self._equations, None))
        for learner, (role, name) in zip(learners, self._equations, strict=True):
            if learner is not None and not (
                hasattr(learner, "fit") and hasattr(learner, "predict")
            ):
                raise ValueError(f"A learner needs fit and predict; {learner!r} has not.")
            if design.effects and hasattr(learner, "predict_proba"):
                raise ValueError(
                    f"With `absorb`, {name!r} is demeaned: use a regressor, not a classifier."
                )
            if learner is not None and isinstance(lam, Mapping) and (role in lam or name in lam):
                raise ValueError(f"The equation of {name!r} has both a learner and a `lam`.")
        if lam is not None and all(learner is not None for learner in learners):
            raise ValueError("`lam` is for our lassos, but `learners` replaces them all.")
        if np.ndim(folds):
            folds = sample.row_labels(folds, "folds")
        else:
            check_count("folds", folds, 2)
        splits = self._count_splits(
            splits, 5, np.ndim(folds) > 0 or design.dependence.lags > 0, seed
        )
        return cross_fit.CrossFit(lassos, learners, sample.raw, folds, splits, seed)

    def _findings(
        self, parts: cross_fit.CrossFit, fits: list[Regression], chosen: Flags, cov_type: str | None
    ) -> tuple[Floats, Findings]:
        """Combine the splits."""
        params, found = median_rule(fits, cov_type)
        dependence = self.sample.design.dependence
        used = dict.fromkeys(
            describe(rule, dependence).replace("10-fold CV", "CV")
            if learner is None
            else type(learner).__name__
            for rule, learner in zip(parts.lassos.rules, parts.learners, strict=True)
        )
        count = len(np.unique(parts.folds)) if np.ndim(parts.folds) else parts.folds
        facts = [("Learners", " / ".join(used)), ("Folds", f"{count}"), ("Splits", f"{len(fits)}")]
        influence = np.mean([fit.influence for fit in fits], axis=0)
        clusters = effective_clusters(fits[0])
        return params, Findings(found, parts.lassos.targets, chosen, facts, [], influence, clusters)


class CrossFit(CrossFitted):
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

    def __init__(self, y: Any, d: Any, X: Any, **roles: Unpack[Roles]) -> None:
        self.sample = build_sample({"y": y, "d": d, "X": X}, roles, keep_raw=True)

    def fit(
        self,
        *,
        lam: Any = None,
        learners: Any = None,
        folds: Any = 10,
        splits: int | None = None,
        seed: int = 0,
        cov_type: str | None = None,
        n_jobs: int | None = None,
    ) -> EffectResult:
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
        pipeline = self._cross_fit(lam, learners, folds, splits, seed, cov_type)
        jobs = self._jobs(pipeline.lassos, n_jobs, pipeline.foreign)
        found = self._findings(
            pipeline, *pipeline.fit(Resample(self.sample.design), jobs), cov_type
        )
        return EffectResult(self, "Cross-fitting", pipeline, self.exog_names, *found)
