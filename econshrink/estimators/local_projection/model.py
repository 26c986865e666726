"""Impulse responses with many controls."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self, Unpack

import numpy as np
import pandas as pd

from econshrink.arrays import Flags
from econshrink.base.inference import InferenceResult
from econshrink.base.model import read_formula
from econshrink.base.options import Lams
from econshrink.base.stack import Part
from econshrink.base.treatment import TreatmentModel
from econshrink.core.design.dependence import Serial
from econshrink.core.design.resample import Resample
from econshrink.core.inference.covariance import CovType, check_cov_type
from econshrink.core.lasso.equation import Equation, among
from econshrink.data.sample import ROLE_DEFAULTS, Data, Roles
from econshrink.errors import DataError, check_choice, check_count, check_flag, warn

from .guards import by_blocks
from .method import Chooser, Granger, Projection
from .paths import Correction
from .reading import Series
from .remarks import cautions
from .result import Horizon, ProjectionResult

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults


class LocalProjection(TreatmentModel):
    """Impulse responses, with controls chosen among the lags of many series.

    For each horizon h, theta_h is the response of y to a shock that raises d by one unit::

        y_(t+h) = d_t theta_h + lags of y and d + g(lags of X) + e

    Pass the series as they are: the model builds the lags. Those of y and d are always included.
    Double selection picks among the others once, for all horizons. It assumes that d is as good as
    random given the lags and any `contemporaneous` series, or else that the `instrument` is.

    On a panel, each unit has its own intercept, and errors are clustered by period unless
    `cluster` or `hac` is given.

    `fit` returns a `ProjectionResult`. `granger_test` asks whether d helps to predict y.

    Parameters
    ----------
    y : array_like
        The outcome. It may be d itself.
    d : array_like
        The shock, or the policy variable.
    X : array_like, optional
        Other series, not lagged. Their lags are the candidate controls.
    lags : int, default 4
        How many lags of each series. A year's worth is usual, so monthly data need 12.
    contemporaneous : list of names or array_like, optional
        Series that do not react to d within a period, though d may react to them. Their current
        values are candidates too. If y is one of them, its response starts at horizon 1.
    instrument : array_like, optional
        One instrument for d. Its own lags are always included.
    state : array_like, optional
        Two states, each with its own responses and controls: two labels, 0 and 1, or the
        probability of the second. It is not lagged, and must be known before the shock.
    always : array_like, optional
        Columns that are always in the model as they are, such as a trend. They are not lagged.
    absorb : array_like, optional
        Fixed effects: a column of labels for each. They are projected out, and not reported.
    cluster : array_like, optional
        One or two columns of labels, within which rows may be dependent. Any plug-in penalty,
        folds, standard errors and bootstrap allow for that.
    unit : array_like, optional
        A panel's units; by default the first level of a (unit, time) index.
    time : array_like, optional
        Each row's date or period; by default from a dated or (unit, time) index. Lags, `hac`
        and folds follow it.
    weights : array_like, optional
        Sampling weights. Their scale does not matter, and a zero drops the row.
    hac : int, optional
        Lags for Newey-West or, on a panel, Driscoll-Kraay, by `time` or else by row.
        Folds are then stretches of time, and the bootstrap draws blocks. Not with `cluster`.
    intercept : bool, default True
        False leaves the intercept out.
    drop_singletons : bool, default True
        False keeps rows that are alone in a fixed effect's level, as Stata's xtreg does.

    Raises
    ------
    DataError
        If the rows have no order in time, or the data cannot be used, as with infinities or inputs
        of different lengths. The message names the column and the cure.
    ValueError
        If a role is refused, or conflicts with another.
    TypeError
        If a keyword is not one of the roles.

    References
    ----------
    - Jorda (2005). Estimation and inference of impulse responses by local projections. American
      Economic Review.
    - Montiel Olea and Plagborg-Moller (2021). Local projection inference is simpler and more robust
      than you think. Econometrica.

    Examples
    --------
    >>> import statsmodels.api as sm, econshrink as es
    >>> data = sm.datasets.macrodata.load_pandas().data
    >>> model = es.LocalProjection(data.unemp, data.tbilrate, data[["infl", "m1"]], lags=4)
    >>> model.fit(horizons=8).params.index.tolist()
    [0, 1, 2, 3, 4, 5, 6, 7, 8]
    """

    def __init__(
        self,
        y: Data,
        d: Data,
        X: Data | None = None,
        *,
        lags: int = 4,
        contemporaneous: Data | Sequence[Hashable] | None = None,
        instrument: Data | None = None,
        state: Data | None = None,
        **roles: Unpack[Roles],
    ) -> None:
        check_count("lags", lags, 1)
        self._check_roles(roles)
        variables = {"y": y, "d": d, "X": X, "instrument": instrument, "state": state}
        variables["contemporaneous"] = contemporaneous
        self.lags = lags
        self._series = Series.read(variables, {**ROLE_DEFAULTS, **roles}, lags)
        self.sample = self._series.sample(instrument is not None)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Data,
        *,
        controls: Data | None = None,
        lags: int = 4,
        contemporaneous: Data | Sequence[Hashable] | None = None,
        instrument: Data | None = None,
        state: Data | None = None,
        **roles: Unpack[Roles],
    ) -> Self:
        """Build the model from ``"y ~ shock"`` and a frame.

        Formulas are formulaic's, with ``lag(a)`` and ``diff(a)``. A role may name the frame's
        columns, or hold data of its own.

        Parameters
        ----------
        formula : str
            The outcome, a tilde, and the shock.
        data : frame
            A pandas or polars frame. A row is dropped if it, or one of its lags, is missing.
        controls : str, list or frame, optional
            Other series, not lagged: a formula, a list of columns, or a frame. ``"."`` means every
            column that has no other role.
        lags : int, default 4
            How many lags of each series: a year's worth is usual.
        contemporaneous : str, list or array_like, optional
            Series that do not react to the shock within a period. Their current values and their
            lags are candidates. If y is one of them, its response starts at horizon 1.
        instrument : str or array_like, optional
            One instrument for the shock. Its own lags are always included.
        state : str or array_like, optional
            Two states, known before the shock, such as ``"lag(recession)"``.
        always : str, list or array_like, optional
            Columns that are always in the model as they are, such as a trend. They are not lagged.
        absorb : str, list or array_like, optional
            Fixed effects, such as seasons, or a panel's periods. Its units have theirs already.
        cluster : str, list or array_like, optional
            One or two columns of labels, within which rows may be dependent. Any plug-in penalty,
            folds, standard errors and bootstrap allow for that.
        unit : str or array_like, optional
            A panel's units; by default the first level of a (unit, time) index.
        time : str or array_like, optional
            Each row's date or period; by default from a dated or (unit, time) index. Lags, `hac`
            and folds follow it.
        weights : str or array_like, optional
            Sampling weights. Their scale does not matter, and a zero drops the row.
        hac : int, optional
            Lags for Newey-West or, on a panel, Driscoll-Kraay, by `time` or else by row.
            Folds are then stretches of time, and the bootstrap draws blocks. Not with `cluster`.
        intercept : bool, default True
            False, or ``- 1`` in the formula, leaves the intercept out.
        drop_singletons : bool, default True
            False keeps rows that are alone in a fixed effect's level, as Stata's xtreg does.

        Returns
        -------
        Self
            The model, ready for `fit`.

        Raises
        ------
        DataError
            If the formula cannot be read, a column is not in the frame, or the data cannot be used.
        ValueError
            If a role is refused, or conflicts with another.
        TypeError
            If a keyword is not one of the roles.

        Examples
        --------
        >>> import statsmodels.api as sm, econshrink as es
        >>> data = sm.datasets.macrodata.load_pandas().data
        >>> es.LocalProjection.from_formula("unemp ~ tbilrate", data, controls="infl").nobs
        199
        """
        own = {"contemporaneous": contemporaneous, "instrument": instrument, "state": state}
        given = {"controls": controls, **own, **roles}
        return cls(lags=lags, **read_formula(formula, data, given, "d", follows_time=True))

    def fit(
        self,
        horizons: int = 12,
        *,
        cumulative: bool | Literal["both"] = False,
        lam: Lams = "plugin",
        guard: bool = True,
        cov_type: CovType | None = None,
        bias_correction: bool | None = None,
    ) -> ProjectionResult:
        """Select the controls, and estimate the response at each horizon.

        Lassos for y and for d, one step ahead, choose the controls. Each horizon is then OLS, or
        two-stage least squares, on all the periods for which its outcome is known. The default
        penalty is "plugin".

        Parameters
        ----------
        horizons : int, default 12
            The last horizon. Zero is the period of the shock.
        cumulative : bool or "both", default False
            True sums y up to each horizon, which turns a growth rate into a level. "both" also sums
            d, and gives their ratio: a multiplier, as in Ramey and Zubairy (2018).
        lam : float, "plugin", "cv", "aic", "aicc", "bic", "ebic", rule or mapping
            The penalty level, or what sets it. A mapping takes "outcome", "treatment",
            "instrument" or a variable's name. Zero selects nothing, and uses every lag.
        guard : bool, default True
            Also control for the contemporaneous series and every first lag or, if those are too
            many, for the most typical. That protects against confounders that the lassos miss.
        cov_type : str, optional
            The standard errors: "HC3" (the default), "HC2", "HC1", "HC0" or "nonrobust". On a
            panel or with `cluster`: "jackknife" (the default), "CR2", "CV1" or "CV0". For one
            series without `hac`, "HAC" is Newey-West with h + 1 lags at horizon h.
        bias_correction : bool, optional
            Remove the bias that persistent controls and fixed effects give a projection. By default
            it is on if the model selects among the lags, or absorbs fixed effects.

        Returns
        -------
        ProjectionResult
            The responses are `params`, by horizon, with `bse`, `pvalues`, `conf_int()`, `plot()`,
            `summary()` and `bootstrap()`. ``conf_int(simultaneous=True)`` covers the whole path.

        Raises
        ------
        DataError
            If a horizon has too few periods, or the controls reproduce the shock.
        ConvergenceError
            If the solver does not reach the optimum.
        ValueError
            If an option has a value that this model does not accept.

        References
        ----------
        - Montiel Olea and Plagborg-Moller (2021). Local projection inference is simpler and more
          robust than you think. Econometrica.
        - Ramey and Zubairy (2018). Government spending multipliers in good times and in bad.
          Journal of Political Economy.

        Examples
        --------
        >>> import numpy as np, econshrink as es
        >>> rng = np.random.default_rng(0)
        >>> d, X = rng.standard_normal(500), rng.standard_normal((500, 30))
        >>> y = np.convolve(d, [1, 2, 1])[:500] + rng.standard_normal(500)
        >>> es.LocalProjection(y, d, X).fit(horizons=2).params.round().tolist()
        [1.0, 2.0, 1.0]
        """
        series, model = self._series, self
        check_count("horizons", horizons, series.first)
        if isinstance(cumulative, str):
            check_choice("cumulative, unless True or False,", cumulative, ["both"])
        if horizons > (length := int(series.panel.periods.max()) + 1) - self.lags - 2:
            raise DataError(f"horizons={horizons} is too many for {length:,} periods.")
        summed = (
            ["y", "d"] if cumulative == "both" else ["y"] * check_flag("cumulative", cumulative)
        )
        if "d" in summed and series.impact:
            raise ValueError("cumulative='both' needs an outcome other than the shock itself.")
        if "d" in summed and "instrument" not in self.sample.spans:
            model = copy(self)
            model.sample = series.sample(instrumented=True, quiet=True)
        if bias_correction is not None:
            check_flag("bias_correction", bias_correction)
        dependence = model.sample.design.dependence
        newey_west = cov_type == "HAC" and not dependence.dependent
        if cov_type == "HAC" and dependence.clustered:
            raise ValueError("On a panel or with `cluster`, cov_type='HAC' needs `hac` instead.")
        check_cov_type(None if newey_west else cov_type, dependence)
        method = Projection(
            chooser=model._chooser(model._projection_equations(lam), guard),
            paths=series.paths(model.sample, horizons, summed),
            newey_west=newey_west,
        )
        result = model._run(method, cov_type, summed, bias_correction)
        for caution in result._warnings:
            warn(caution)
        return result

    def _projection_equations(self, lam: Lams) -> list[Equation]:
        """A state's shock is predicted from that state's candidates."""
        equations, count = self._equations(lam), len(self._series.states.names)
        for e, equation in enumerate(equations[1:] if count > 1 else (), 1):
            ending = str(self._series.in_state("", (e - 1) % count))
            own = np.array([str(name).endswith(ending) for name in self.sample.names])
            equations[e] = replace(equation, weights=among(self.sample.candidates & own))
        return equations

    @property
    def _distinct(self) -> Flags:
        """The candidates that are neither constant nor copies."""
        return self.sample.duplicates.distinct() & self.sample.candidates

    def _chooser(self, equations: list[Equation], guard: bool) -> Chooser:
        sample = self.sample
        candidates = self._distinct
        selects = candidates.any() and any(each.rule != 0 for each in equations)
        return Chooser(
            equations=equations if selects else [],
            candidates=sample.candidates if selects else candidates,
            shocks=sample.columns("instrument" if "instrument" in sample.spans else "d"),
            latest=self._latest() if check_flag("guard", guard) else None,
        )

    def _latest(self) -> list[Flags]:
        series, states = self._series, range(len(self._series.states.names))
        blocks = (
            {series.in_state(name, k) for name in own for k in states} for own in series.latest
        )
        return [np.array([name in own for name in self.sample.names]) for own in blocks]

    def _run(
        self, method: Projection, cov_type: str | None, summed: list[str], correction: bool | None
    ) -> ProjectionResult:
        sample, series = self.sample, self._series
        design, rows = sample.design, np.arange(sample.design.n)
        chosen = method.chooser.choose(everyone := Resample(design), by_blocks)
        left_out = (self._distinct & ~chosen.published).any()
        if bool(left_out or design.effects) if correction is None else correction:
            method = replace(method, correction=Correction.of(method.paths, design))
        found = method.after(everyone, chosen)
        if method.correction:
            method = replace(method, correction=replace(method.correction, known=found.slopes))
        horizons = pd.Index(np.arange(len(found.parts)) + series.first, name="horizon")
        parts = [
            Part(
                result=Horizon(model=self, _method=method, _estimate=part, _cov_type=cov_type),
                rows=rows,
                where=f"horizon {h}",
            )
            for h, part in zip(horizons, found.parts, strict=True)
        ]
        whole, labels = parts[0].result._as_part()[0], series.state_labels
        if method.newey_west:
            serial = Serial(n=design.n, most=int(horizons[-1]) + 1, times=method.paths.periods)
            whole = replace(whole, dependence=serial)
        return ProjectionResult(
            _whole=whole,
            _parts=parts,
            _jobs=[parts[0].job(method)],
            _index=horizons if labels is None else pd.MultiIndex.from_product([horizons, labels]),
            _method=method,
            _found=found,
            _cov_type=cov_type,
            _summed=summed,
            _correction=correction,
        )

    def granger_test(
        self, *, lam: Lams = "plugin", guard: bool = True, cov_type: CovType | None = None
    ) -> ContrastResults:
        """Test that the lags of d do not help to predict y, given those of all other series.

        Lassos for y and for each lag of d choose the controls (Hecq, Margaritella and Smeekes,
        2023). One more lag of d is included but not tested, so the series may have unit roots.
        Only lags enter: contemporaneous values do not. A panel needs no more units than periods.

        Parameters
        ----------
        lam, guard, cov_type
            As for `fit`.

        Returns
        -------
        ContrastResults
            statsmodels' F test, with `fvalue` and `pvalue`.
        """
        series = self._series
        if series.impact or series.given["instrument"].names or series.given["state"].names:
            raise ValueError("granger_test() needs two series, and no `instrument` or `state`.")
        model = copy(self)
        model.sample = sample = series.granger_sample()
        length = len(np.unique(series.panel.periods[sample.rows.positions]))
        if sample.design.effects and sample.design.n > length**2:
            raise DataError(
                f"The panel has more units than its {length:,} usable periods. The bias of their "
                "effects would then make the Granger test reject too often. Test fewer units."
            )
        equations, lags = model._equations(lam), sample.having("d")
        for e, equation in enumerate(equations):  # each lasso has the other lags unpenalized
            free = lags & (np.arange(len(lags)) != equation.target) & (e > 0)
            equations[e] = replace(equation, weights=np.where(free, 0.0, equation.weights))
        method = Granger(chooser=model._chooser(equations, guard))
        for caution in cautions(series, sample):
            warn(caution)
        return InferenceResult._of(model, method, cov_type).wald_test()
