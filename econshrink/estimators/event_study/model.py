"""Staggered adoption."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal, Self

from econshrink.base.model import read_formula
from econshrink.base.options import Lams, by_equation, read_rule
from econshrink.core.inference.covariance import CovType
from econshrink.data.sample import Data
from econshrink.errors import DataError, check_choice, check_count, check_flag, warn

from . import averages, remarks
from .method import GroupTime
from .reading import read_study
from .result import EventStudyResult
from .selection import Selector
from .units import NEVER

_BY_UNIT = {"HC2": "CR2", "HC3": "jackknife", "HC1": "CV1", "HC0": "CV0"}  # the same, for changes


class EventStudy:
    """The effect of a treatment that units adopt at different dates, and keep.

    A regression with unit and time effects compares late adopters with units that are already
    treated, and can get even the sign wrong. Here each cohort, the units that adopt in period g, is
    compared only with untreated units::

        effect(g, t) = E[y(t) - y(g - 1) | cohort g] - E[y(t) - y(g - 1) | untreated, alike in X]

    The controls X are measured before treatment, and enter through a regression and a propensity
    score, of which one must be right. Lassos choose them for each comparison. It assumes that units
    alike in X would have had parallel trends, and that none reacts before it adopts.

    `fit` returns an `EventStudyResult`.

    Parameters
    ----------
    y : array_like
        The outcome, with a row for each unit and period. The panel may be unbalanced.
    d : array_like
        The treatment: 0 before a unit adopts, and 1 from then on.
    X : array_like, optional
        The candidate controls. One that changes is taken from the base period or, for an effect
        before that, from the earlier period.
    unit : array_like, optional
        The panel's units; by default the first level of a (unit, time) index.
    time : array_like, optional
        Each row's date or period; by default the second level of that index.
    always : array_like, optional
        Controls that are used without selection.
    cluster : array_like, optional
        Groups of whole units that may be dependent, such as the states that pass a law. By default
        each unit is a cluster.
    weights : array_like, optional
        Sampling weights, taken from the same period as the controls. A zero drops the row.

    Raises
    ------
    DataError
        If the treatment is not 0 or 1 or switches off, if a unit has two rows for a period or
        changes its cluster, or if the data cannot be used. The message names the column.

    References
    ----------
    - Callaway and Sant'Anna (2021). Difference-in-differences with multiple time periods. Journal
      of Econometrics.
    - Sant'Anna and Zhao (2020). Doubly robust difference-in-differences estimators. Journal of
      Econometrics.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> unit, year = np.divmod(np.arange(3000), 5)
    >>> exposure = np.maximum(year - rng.choice([1, 2, 9], 600)[unit], 0)
    >>> y = exposure + year + rng.standard_normal(3000)
    >>> study = es.EventStudy(y, exposure > 0, unit=unit, time=year).fit()
    >>> study.params.loc[0:].round().tolist()
    [1.0, 2.0, 3.0]
    """

    def __init__(
        self,
        y: Data,
        d: Data,
        X: Data | None = None,
        *,
        unit: Data | None = None,
        time: Data | None = None,
        always: Data | None = None,
        cluster: Data | None = None,
        weights: Data | None = None,
    ) -> None:
        roles = {"unit": unit, "time": time, "always": always, "cluster": cluster}
        self._study = read_study(y, d, X, roles | {"weights": weights})

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Data,
        *,
        controls: Data | None = None,
        unit: Data | None = None,
        time: Data | None = None,
        always: Data | None = None,
        cluster: Data | None = None,
        weights: Data | None = None,
    ) -> Self:
        """Build the model from ``"y ~ treated"`` and a frame.

        A role may name the frame's columns, or hold data of its own.

        Parameters
        ----------
        formula : str
            The outcome, a tilde, and the treatment: 0 before a unit adopts, and 1 from then on.
        data : frame
            A pandas or polars frame. Rows with a missing value are dropped, but a control is needed
            only in the periods that it is taken from.
        controls : str, list or frame, optional
            The candidate controls: a formula, a list of columns, or a frame. ``"."`` means every
            column that has no other role.
        unit : str or array_like, optional
            The panel's units; by default the first level of a (unit, time) index.
        time : str or array_like, optional
            Each row's date or period; by default the second level of that index.
        always : str, list or array_like, optional
            Controls that are used without selection. ``"C(region)"`` gives each region its trend.
        cluster : str or array_like, optional
            Groups of whole units that may be dependent. By default each unit is a cluster.
        weights : str or array_like, optional
            Sampling weights. Their scale does not matter, and a zero drops the row.

        Returns
        -------
        Self
            The model, ready for `fit`.

        Raises
        ------
        DataError
            If the formula cannot be read, a column is not in the frame, or the data cannot be used.

        Examples
        --------
        >>> import numpy as np, pandas as pd, econshrink as es
        >>> data = pd.DataFrame({"firm": np.arange(40) // 4, "year": np.arange(40) % 4})
        >>> data = data.assign(y=np.sin(np.arange(40)), law=data.year > data.firm)
        >>> es.EventStudy.from_formula("y ~ law", data, unit="firm", time="year").nobs
        40
        """
        roles = {"controls": controls, "unit": unit, "time": time, "always": always}
        found = read_formula(formula, data, roles | {"cluster": cluster, "weights": weights}, "d")
        if "intercept" in found:
            raise DataError("An event study allows a common trend, so it needs an intercept.")
        return cls(**found)

    @property
    def endog_names(self) -> str:
        """The outcome's name."""
        return str(self._study.outcome)

    @property
    def exog_names(self) -> list[Hashable]:
        """The treatment's name."""
        return [self._study.treatment]

    @property
    def nobs(self) -> int:
        """Rows in the sample."""
        return len(self._study.unit_of)

    def __repr__(self) -> str:
        return f"<EventStudy model of {self.endog_names}: {self.nobs:,} rows>"

    def fit(
        self,
        *,
        comparison: Literal["not-yet", "never"] = "not-yet",
        anticipation: int = 0,
        lam: Lams = "plugin",
        guard: bool = True,
        cov_type: CovType | None = None,
    ) -> EventStudyResult:
        """Estimate the effect for each cohort and period, and average them by event time.

        Each is the cohort's mean change in y since its base period, less that of untreated units
        alike in the controls::

            effect = mean(e | cohort) - mean(e | untreated, weighted by p / (1 - p))

        Here e is the change less its fit among the untreated, and p the propensity score. The
        default penalty is "plugin".

        Parameters
        ----------
        comparison : {"not-yet", "never"}
            Compare with all units that are still untreated (the default), or only with those that
            are never treated in the data.
        anticipation : int, default 0
            Periods before adoption in which units may already react. The base moves back by so
            many, and such units are no longer compared with.
        lam : float, "plugin", "cv", "aic", "aicc", "bic", "ebic", rule or mapping
            The penalty level, or what sets it. A mapping takes "outcome" and "treatment". Zero uses
            every candidate, as R's did does.
        guard : bool, default True
            Also control for the next predictors of adoption, which protects against confounders
            just under the lassos' threshold.
        cov_type : {"jackknife", "CR2", "CV1", "CV0"}, optional
            The standard errors. The jackknife, which is the default, and CR2 give each effect its
            own degrees of freedom. CV0 is that of R's did. Without `cluster`, the same four are
            also called "HC3", "HC2", "HC1" and "HC0".

        Returns
        -------
        EventStudyResult
            Its `params` are by event time, with `bse`, `conf_int()`, `summary()`, `bootstrap()`,
            `pretrend_test()` and `plot()`. `overall`, `by_cohort`, `by_period` and `cells` are
            results too.

        Raises
        ------
        DataError
            If no treated unit can be compared with untreated ones.
        ValueError
            If an option has a value that this model does not accept.

        References
        ----------
        - Callaway and Sant'Anna (2021). Difference-in-differences with multiple time periods.
          Journal of Econometrics.

        Examples
        --------
        >>> import numpy as np, econshrink as es
        >>> rng = np.random.default_rng(0)
        >>> unit, year = np.divmod(np.arange(4000), 4)
        >>> X = rng.standard_normal((1000, 30))
        >>> treated = year >= np.where(X[:, 0] + rng.standard_normal(1000) > 0, 2, 9)[unit]
        >>> y = 2 * treated + year * X[unit, 0] + rng.standard_normal(4000)
        >>> study = es.EventStudy(y, treated, X[unit], unit=unit, time=year).fit()
        >>> study.unguarded.selected, round(study.overall.params["d"])
        (['x1'], 2)
        """
        check_choice("comparison", comparison, ("not-yet", "never"))
        check_count("anticipation", anticipation, 0)
        study, units, kind = self._study, self._study.units, self._kind(cov_type)
        if comparison == "never" and not (units.cohorts == NEVER).any():
            raise DataError(
                f"Every unit adopts {study.treatment!r}, so none is never treated. Use "
                "comparison='not-yet'."
            )
        method = GroupTime(
            not_yet=comparison == "not-yet",
            anticipation=anticipation,
            selector=self._selector(lam, check_flag("guard", guard)),
            power=averages.POWERS[kind],
        )
        found = method.estimate(units)
        cautions = list(remarks.cautions(study, method, found))
        if all(averages.as_one(cell) is None for fit in found.fits for cell in fit.cells):
            why = " ".join(cautions).replace(" The averages leave those out.", "")
            raise DataError(f"No effect of {study.treatment!r} can be estimated. {why}".strip())
        for caution in cautions:
            warn(caution)
        return EventStudyResult(
            model=self,
            _study=study,
            _method=method,
            _cells=found,
            _cov_type=kind,
            _grouping=averages.by_event_time,
        )

    def _kind(self, cov_type: str | None) -> str:
        others = {} if self._study.units.dependence.clustered else _BY_UNIT
        check_choice("cov_type", kind := cov_type or "jackknife", [*averages.POWERS, *others])
        return others.get(kind, kind)

    def _selector(self, lam: Lams, guard: bool) -> Selector | None:
        study = self._study
        equations = [("outcome", study.outcome), ("treatment", study.treatment)]
        rules = [read_rule(each, None) for each in by_equation(lam, "lam", equations, "plugin")]
        if len(study.units.names) == study.units.n_always or 0.0 in rules:
            return None
        return Selector(outcome=rules[0], treatment=rules[1], guard=guard)
