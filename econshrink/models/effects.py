"""The other routes to valid inference: partialling out, cross-fitting, splitting and debiasing."""

from collections.abc import Hashable, Mapping
from copy import copy
from functools import partial as bind
from typing import Any, Self, Unpack

import numpy as np

from ..data.sample import Roles, build_sample
from ..engine.jit import Floats
from ..engine.lassos import POST
from ..errors import DataError, check_count, listing
from ..methods import cross_fit, debiased, double_selection, sample_split
from ..methods.plugin import PlugIn
from ..methods.problems import Resample
from ..methods.regression import (
    Covariance,
    Regression,
    check_cov_type,
    covariance,
    effective_clusters,
)
from ..methods.scores import median_rule, partial, with_errors
from ..methods.selection import Lassos, survey
from ..results.effects import EffectResult, Findings, SplitResult
from ..results.penalties import describe
from ..results.selection import SelectionResult
from .base import Model, by_equation, read_formula
from .treatment import TreatmentModel

_WORTH_THREADS = 1_000_000  # values in the design, for tasks that are each one plug-in fit

# The bias left is the outcome's omitted terms times what a target's own lasso omits. At the usual
# level, intervals covered 0.90 on a sparse panel; this one brings them to about 0.94.
_LIGHTER = PlugIn(c=0.75, first=1.0, max_fits=2)


def _rules(model: Model, lassos: Lassos) -> str:
    return " / ".join(
        dict.fromkeys(describe(r, model.sample.design.dependence) for r in lassos.rules)
    )


def _clusters(fit: Regression) -> float:
    return effective_clusters(fit) if len(fit.design.dependence.groups) else np.inf


def _jobs(model: Model, lassos: Lassos, n_jobs: int | None, heavy: bool = False) -> int | None:
    light = lassos.batched and not heavy and model.sample.design.columns.size < _WORTH_THREADS
    return 1 if light and n_jobs is None else n_jobs


class PartiallingOut(TreatmentModel):
    """Regress the outcome's post-lasso residual on the treatment's (Chernozhukov, Hansen and
    Spindler, 2015).

    It is asymptotically the same as `DoubleSelection`, whose arguments it takes.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((2000, 52))
    >>> d = X[:, 0] + X[:, 2]
    >>> es.PartiallingOut(d + X[:, 1] + X[:, 2], d, X[:, 2:]).fit().params.round(1).tolist()
    [1.0]
    """

    def fit(self, *, lam: Any = "plugin", cov_type: str | None = None) -> SelectionResult:
        """Estimate the effects. The options are those of `DoubleSelection.fit`."""
        return self._fit(self._lassos(lam, cov_type), cov_type)

    def _fit(self, lassos: Lassos, cov_type: str | None) -> SelectionResult:
        design, (fits, notes) = self.sample.design, self._select(lassos)
        pipeline = double_selection.DoubleSelection(lassos.after(fits))
        estimates = pipeline.estimate(design, fits)
        self._check(fits, estimates.failures[0])
        used = np.flatnonzero(fits.union[0])
        residuals = (
            design.values[lassos.targets] - fits.coef[0, POST][:, used] @ design.values[used]
        )
        regression = bind(partial, design, lassos.targets, residuals, len(used))
        again = bind(self._fit, cov_type=cov_type)
        return SelectionResult(
            self,
            "Partialling out",
            pipeline,
            self.exog_names,
            estimates.params[0],
            lassos,
            fits,
            cov_type,
            notes,
            regression,
            again,
        )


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

    def __init__(self, y: Any, d: Any, X: Any, **roles: Unpack[Roles]) -> None:
        self.sample = build_sample({"y": y, "d": d, "X": X}, keep_raw=True, **roles)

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
        sample, design = self.sample, self.sample.design
        lassos = self._lassos("plugin" if lam is None else lam, cov_type)
        learners = tuple(by_equation(learners, "learners", self._equations, None))
        for learner, (role, name) in zip(learners, self._equations, strict=True):
            if learner is not None and not (
                hasattr(learner, "fit") and hasattr(learner, "predict")
            ):
                raise ValueError(f"A learner needs fit and predict; {learner!r} has not.")
            if learner is not None and isinstance(lam, Mapping) and (role in lam or name in lam):
                raise ValueError(f"The equation of {name!r} has both a learner and a `lam`.")
        if lam is not None and all(learner is not None for learner in learners):
            raise ValueError("`lam` is for our lassos, but `learners` replaces them all.")
        if np.ndim(folds):
            folds = sample.row_labels(folds, "folds")
        else:
            check_count("folds", folds, 2)
        splits = _count_splits(splits, 5, np.ndim(folds) > 0 or design.dependence.lags > 0, seed)
        pipeline = cross_fit.CrossFit(lassos, learners, sample.raw, folds, splits, seed)
        foreign = [type(learner).__name__ for learner in learners if learner is not None]
        fits, chosen = pipeline.fit(Resample(design), _jobs(self, lassos, n_jobs, bool(foreign)))
        params, found = median_rule(fits, cov_type)
        used = [_rules(self, lassos).replace("10-fold CV", "CV")] * (
            len(foreign) < len(learners)
        ) + list(dict.fromkeys(foreign))
        count = len(np.unique(folds)) if np.ndim(folds) else folds
        facts = [("Learners", " / ".join(used)), ("Folds", str(count)), ("Splits", str(splits))]
        influence = np.mean([fit.influence for fit in fits], axis=0)
        findings = Findings(found, lassos.targets, chosen, facts, [], influence, _clusters(fits[0]))
        return EffectResult(self, "Cross-fitting", pipeline, self.exog_names, params, findings)


def _count_splits(splits: int | None, default: int, fixed: bool, seed: int) -> int:
    check_count("seed", seed, 0)
    if splits is None:
        return 1 if fixed else default
    check_count("splits", splits, 1)
    if fixed and splits > 1:
        raise ValueError("`splits` must be 1 when the parts are fixed, by labels or by time order.")
    return splits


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
            {"y": y, "X": X} if d is None else {"y": y, "d": d, "X": X}, **roles
        )

    @classmethod
    def from_formula(cls, formula: str, data: Any, *, controls: Any = None, **roles: Any) -> Self:
        """Build it from ``"y ~ treatments"`` with `controls`, or from ``"y ~ candidates"``."""
        if controls is None:
            return cls(**read_formula(formula, "X", data, roles))
        arguments = read_formula(formula, "d", data, {"controls": controls, **roles})
        return cls(X=arguments.pop("controls"), **arguments)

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
        count = _count_splits(splits, 25, design.dependence.lags > 0, seed)
        reported = sample.columns("d" if "d" in sample.spans else "X")
        if not len(reported):
            raise DataError("There is neither a treatment nor a candidate to test.")
        pipeline = sample_split.SampleSplit(lassos, reported, count, seed)
        each, chosen, matrix, kind = pipeline.fit(design, cov_type, _jobs(self, lassos, n_jobs))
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
        facts = [("Penalty", _rules(self, lassos)), ("Splits", str(count))]
        findings = Findings(
            found, lassos.targets, chosen, facts, notes, None, design.dependence.units() / 2
        )
        params = pipeline.estimate(each.params, tested)
        return SplitResult(
            self, "Sample splitting", pipeline, self.exog_names, params, findings, each
        )


class DebiasedLasso(Model):
    """Inference on many coefficients of one regression (Zhang and Zhang, 2014).

    ``theta_j = b_j + v_j'e / v_j'x_j``, where b and e are the post-lasso coefficients and residual
    of y, and v_j is the post-lasso residual of x_j on the other columns. Arguments are those of
    `Lasso`, for least squares.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((400, 51))
    >>> pvalues = es.DebiasedLasso(X[:, 0] + X[:, 1], X[:, 1:]).fit().adjusted_pvalues()
    >>> list(pvalues.index[pvalues < 0.01])
    ['x1']
    """

    def __init__(self, y: Any, X: Any, **roles: Unpack[Roles]) -> None:
        self.sample = build_sample({"y": y, "X": X}, **roles)
        self.exog_names = self.sample.names[1:]

    @classmethod
    def from_formula(cls, formula: str, data: Any, **roles: Any) -> Self:
        """Build the model from ``"y ~ candidates"`` and a frame. Roles may name its columns."""
        return cls(**read_formula(formula, "X", data, roles))

    def fit(
        self, *, lam: Any = "plugin", targets: Any = None, cov_type: str | None = None
    ) -> EffectResult:
        """Estimate the coefficients of `targets`, a list of names; by default, all there are.

        A mapping in `lam` takes "outcome" and "treatment", the latter for every target's own
        lasso, where "plugin" means ``PlugIn(c=0.75, first=1, max_fits=2)``: a lighter penalty
        leaves less bias. `cov_type` is as for `DoubleSelection.fit`.
        """
        sample, design = self.sample, self.sample.design
        check_cov_type(cov_type, design.dependence)
        equations: list[tuple[str, Hashable]] = [("outcome", "outcome"), ("treatment", "treatment")]
        outcome, own = by_equation(lam, "lam", equations, "plugin")
        rules = [self._rule(outcome), _LIGHTER if own == "plugin" else self._rule(own)]
        candidates: Floats = self._candidates(1)[0]
        usable = np.flatnonzero(survey(design, candidates).loadings[0] < np.inf)
        if targets is None:
            wanted = usable
        else:
            wanted = np.array(
                list(
                    dict.fromkeys(
                        j for places in sample.positions(targets, "X", "targets") for j in places
                    )
                ),
                np.int64,
            )
            if unusable := sample.named(np.setdiff1d(wanted, usable)):
                raise DataError(
                    f"The target {listing(unusable)} is constant, absorbed or a duplicate, so its "
                    "coefficient is not identified."
                )
        if not len(wanted):
            raise DataError("There is no column to estimate a coefficient for.")
        candidates[np.setdiff1d(np.arange(len(candidates)), usable)] = np.inf
        pipeline = debiased.Debiased(candidates, wanted, *rules)
        notes = []
        try:
            fit, chosen = pipeline.fit(design, None)
        except debiased.Reproduced as error:
            wanted = np.setdiff1d(wanted, error.targets)
            notes.append(
                f"The target {listing(sample.named(error.targets))} is reproduced by the selected "
                "controls, as in a full set of dummies, so it has no estimate."
            )
            if targets is not None or not len(wanted):
                raise DataError(f"{notes[0]} Drop one of those columns.") from None
            pipeline = debiased.Debiased(candidates, wanted, *rules)
            fit, chosen = pipeline.fit(design, None)
        if fit.df <= 0 or fit.residual @ fit.residual <= 1e-11 * design.n:
            raise DataError(
                "No degrees of freedom are left: the selected columns reproduce the outcome."
            )
        facts = [
            ("Penalty", describe(rules[0], design.dependence)),
            ("Targets", f"{len(wanted):,}"),
        ]
        notes += ["With many targets, see adjusted_pvalues() and conf_int(simultaneous=True)."] * (
            len(wanted) > 1
        )
        findings = Findings(
            covariance(fit, cov_type),
            np.zeros(1, np.int64),
            chosen[:1],
            facts,
            notes,
            fit.influence,
            _clusters(fit),
        )
        names = sample.named(wanted)
        return EffectResult(
            self._about(names), "Debiased lasso", pipeline, names, fit.coef * fit.units, findings
        )

    def _about(self, names: list[Hashable]) -> Self:
        """statsmodels' summary_col reads a result's row names from its model."""
        model = copy(self)
        model.exog_names = names
        return model
