"""Average effects of a binary treatment."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar, Self, Unpack

import numpy as np

from econshrink.base.model import read_formula
from econshrink.base.options import Lams, Learners
from econshrink.base.treatment import TreatmentModel
from econshrink.core.inference.covariance import CovType
from econshrink.core.lasso.plugin import PlugIn
from econshrink.data.sample import Data, Roles
from econshrink.errors import DataError, Separation, check_between, check_choice, listing

from .method import AverageEffect, Estimand
from .result import AverageEffectResult

_TRIM, _TRIM_SHARE = 0.01, 0.1  # the usual bound on a propensity; for a rare arm, of its share


class TreatmentEffect(TreatmentModel):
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
    _refuses: ClassVar = {
        "absorb": "demeaning does not remove effects from a propensity. Put their dummies among "
        "the controls, or use CrossFit."
    }

    def __init__(
        self, y: Data, d: Data, X: Data, instrument: Data | None = None, **roles: Unpack[Roles]
    ) -> None:
        binary = {"d": d} if instrument is None else {"d": d, "instrument": instrument}
        self._read({"y": y, **binary, "X": X}, roles, keep_raw=True)
        sample = self.sample
        for role, word in zip(binary, ("treatment", "instrument"), strict=False):
            values, names = sample.design.given(sample.columns(role)), sample.names_of(role)
            other = values[(values != 0) & (values != 1)]
            if len(names) != 1 or len(other):
                found = f"it has {other[0]:g}" if len(names) == 1 else f"not {len(names)} columns"
                raise DataError(
                    f"The {word} {listing(names)} must be binary, one column of 0 and 1; {found}. "
                    f"Recode it, or use {'CrossFit' if role == 'd' else 'LassoIV'}."
                )

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Data,
        *,
        controls: Data | None,
        instrument: Data | None = None,
        **roles: Unpack[Roles],
    ) -> Self:
        """Build the model from ``"y ~ d"``, or from ``"y ~ [d ~ z]"`` with an instrument."""
        sides = ("d", "instrument") if str(formula).count("~") > 1 else ("d",)
        return cls(
            **read_formula(
                formula, data, {"controls": controls, "instrument": instrument, **roles}, *sides
            )
        )

    def fit(
        self,
        *,
        estimand: Estimand | None = None,
        trim: float | None = None,
        lam: Lams | None = None,
        learners: Learners | None = None,
        folds: int | Data = 10,
        splits: int | None = None,
        seed: int = 0,
        cov_type: CovType | None = None,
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
        choices: tuple[Estimand, ...] = ("LATE", "LATT") if local else ("ATE", "ATT")
        chosen = choices[0] if estimand is None else estimand
        check_choice(f"estimand, {'with' if local else 'without'} an instrument,", chosen, choices)
        if trim is not None:
            check_between("trim", trim, 0, 0.5, closed=True)
        equations = self._equations(lam, candidates=sample.duplicates.distinct())
        cross_fitting = self._cross_fitting(lam, learners, folds, splits, seed, n_jobs)
        share = float(np.average(design.given(equations[-1].target), weights=design.weights))
        low, high = (
            min(_TRIM, _TRIM_SHARE * s) if trim is None else trim for s in (share, 1 - share)
        )
        steps = AverageEffect(
            equations=equations,
            cross_fitting=replace(cross_fitting, capped=True),
            estimand=chosen,
            bounds=(low, 1 - high),
        )
        try:
            return AverageEffectResult._of(self, steps, cov_type)
        except Separation:
            free = listing(sample.unpenalized[sample.intercept :], 4) or "all, at lam=0"
            raise DataError(
                f"There is no overlap: in some fold, columns without a penalty ({free}) predict "
                "the treatment or instrument perfectly. Make them candidates, or drop those rows."
            ) from None
