"""Average effects of a binary treatment."""

from dataclasses import replace
from typing import Any, Literal, Self, Unpack

import numpy as np

from econshrink.base.model import read_formula
from econshrink.core.design.duplicates import distinct
from econshrink.core.design.resample import Resample
from econshrink.core.inference.bootstrap import Separation
from econshrink.core.inference.scores import median_rule
from econshrink.core.lasso.plugin import PlugIn
from econshrink.data.sample import Roles, build_sample
from econshrink.errors import DataError, check_between, check_choice, listing, warn
from econshrink.estimators.cross_fit.model import CrossFitted

from .method import AverageEffect
from .result import AverageEffectResult

_POOR_OVERLAP = 0.05  # share of rows trimmed
_WEAK = 4.8  # t statistic of the compliers' share; its square is the bound on the effective F


class TreatmentEffect(CrossFitted):
    """The ATE or ATT of a binary treatment or, with a binary instrument, its LATE or LATT.

    Effects may differ with the controls in any way. The outcome is predicted in each arm, and the
    propensity by a logit, all out of fold. Their doubly robust score gives the estimate
    (Chernozhukov and others, 2018, section 5). A LATE is a ratio of two such estimates.

    Parameters
    ----------
    y, d, X : array_like
        The outcome, the treatment (0 or 1), and the candidate controls.
    instrument : array_like, optional
        0 or 1. If one arm has no takers, or only takers, that is found from the data.
    **roles
        As for `DoubleSelection`, but for `absorb`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((4000, 20))
    >>> d = X[:, 0] + rng.logistic(size=4000) > 0
    >>> y = d * (1 + X[:, 1]) + X[:, 0] + rng.standard_normal(4000)
    >>> round(es.TreatmentEffect(y, d, X).fit(splits=1).params["d"])
    1
    """

    # At the usual 1.1, the logit misses confounders: see docs/choosing.md.
    _default_rule = PlugIn(c=0.75)

    def __init__(
        self, y: Any, d: Any, X: Any, instrument: Any = None, **roles: Unpack[Roles]
    ) -> None:
        if roles.get("absorb") is not None:
            raise ValueError(
                "TreatmentEffect takes no `absorb`: demeaning does not remove effects from a "
                "propensity. Put their dummies among the controls, or use CrossFit."
            )
        binary = {"d": d} if instrument is None else {"d": d, "instrument": instrument}
        self.sample = sample = build_sample({"y": y, **binary, "X": X}, roles, keep_raw=True)
        assert sample.raw is not None
        for role, word in zip(binary, ("treatment", "instrument"), strict=False):
            values, names = sample.raw[:, sample.spans[role]], sample.named(sample.spans[role])
            other = values[(values != 0) & (values != 1)]
            if len(names) != 1 or len(other):
                found = f"it has {other[0]:g}" if len(names) == 1 else f"not {len(names)} columns"
                raise DataError(
                    f"The {word} {listing(names)} must be binary, one column of 0 and 1; {found}. "
                    f"Recode it, or use {'CrossFit' if role == 'd' else 'LassoIV'}."
                )

    @classmethod
    def from_formula(cls, formula: str, data: Any, *, controls: Any, **roles: Any) -> Self:
        """Build the model from ``"y ~ d"``, or from ``"y ~ [d ~ z]"`` with an instrument."""
        sides = ("d", "instrument") if str(formula).count("~") > 1 else ("d",)
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, *sides))

    def fit(
        self,
        *,
        estimand: Literal["ATE", "ATT", "LATE", "LATT"] | None = None,
        trim: float | None = None,
        lam: Any = None,
        learners: Any = None,
        folds: Any = 10,
        splits: int | None = None,
        seed: int = 0,
        cov_type: str | None = None,
        n_jobs: int | None = None,
    ) -> AverageEffectResult:
        """Estimate the effect. Options not listed are those of `CrossFit.fit`.

        Parameters
        ----------
        estimand : {"ATE", "ATT", "LATE", "LATT"}, optional
            The average over everyone (the default), or over the treated. With an instrument, that
            over compliers (the default), or over treated compliers.
        trim : float, optional
            Propensities are clipped to [trim, 1 - trim]; no row is dropped. The default is 0.01 or,
            on the side of an arm with under a tenth of the rows, a tenth of its share.
        lam, learners : optional
            Their keys are "outcome", "treatment" and "instrument". By default the outcome has a
            post-lasso, and the binary variables a post-lasso logit, with ``PlugIn(c=0.75)``.
        """
        sample, design = self.sample, self.sample.design
        local = "instrument" in sample.spans
        choices = ("LATE", "LATT") if local else ("ATE", "ATT")
        chosen = choices[0] if estimand is None else estimand
        check_choice(f"estimand, {'with' if local else 'without'} an instrument,", chosen, choices)
        if trim is not None:
            check_between("trim", trim, 0, 0.5, closed=True)
        parts = self._cross_fit(lam, learners, folds, splits, seed, cov_type)
        weights = np.tile(distinct(design, parts.lassos.weights[0]), (len(parts.learners), 1))
        parts = replace(parts, frugal=True, lassos=replace(parts.lassos, weights=weights))
        assert sample.raw is not None
        given = sample.raw[:, parts.lassos.targets].T.copy()
        assigned = float(np.average(given[-1], weights=design.weights))
        low, high = (min(0.01, s / 10) if trim is None else trim for s in (assigned, 1 - assigned))
        pipeline = AverageEffect(parts, given, chosen.endswith("TT"), (low, 1 - high))
        try:
            found = pipeline.fit(Resample(design), self._jobs(parts.lassos, n_jobs, parts.foreign))
        except Separation:
            free = listing(sample.unpenalized[sample.intercept :], 4) or "all, at lam=0"
            raise DataError(
                f"There is no overlap: in some fold, columns without a penalty ({free}) predict "
                "the treatment or instrument perfectly. Make them candidates, or drop those rows."
            ) from None
        params, findings = self._findings(parts, found.fits, found.chosen, cov_type)
        findings.facts.insert(0, ("Estimand", chosen))
        above = found.propensity.max(axis=0) > 1 - high
        clipped = above | (found.propensity.min(axis=0) < low)
        doubts = [
            f"Overlap is poor: {clipped.sum():,} of {design.n:,} propensities were clipped, so the "
            "estimate and its standard error lean on the outcome's model. See plot_overlap()."
        ] * bool((above if pipeline.on_treated else clipped).mean() > _POOR_OVERLAP)
        if local:
            (share,), spread = median_rule(found.compliers, cov_type)
            error = spread.matrix[0, 0] ** 0.5
            findings.facts.append(("Compliers' share", f"{share:.3f} ({error:.3f})"))
            doubts += [
                "The instrument may be weak: the compliers' share is within "
                f"{_WEAK} standard errors of zero. LassoIV's robust_set() allows for that."
            ] * bool(abs(share) < _WEAK * error)
        for doubt in doubts:
            warn(doubt)
            findings.notes.append(doubt)
        return AverageEffectResult(
            self,
            f"Doubly robust {chosen}",
            pipeline,
            self.exog_names,
            params,
            findings,
            chosen,
            pipeline.bounds,
            np.median(found.propensity, axis=0),
            given[-1] > 0,
            clipped,
        )
