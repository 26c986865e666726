"""Bayesian vector autoregressions."""

from __future__ import annotations

from collections.abc import Hashable
from copy import copy
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from econshrink.data.options import Values, by_name
from econshrink.data.sample import Data
from econshrink.data.series import read_series
from econshrink.errors import DataError, check_between, check_count, listing
from econshrink.limits import check_draws, check_size

from .method import BOUNDS, Lagged, Posterior, Prior, posterior
from .result import VARResult

Setting = float | Literal["auto"]
_AT_END = 0.01  # how near a bound, relatively, the search stops when it is heading there
_EXACT = 1e-13  # a residual this small, relative to the series, is rounding error


class BayesianVAR:
    """A vector autoregression with the Minnesota prior, in conjugate form.

    The prior shrinks each series toward a random walk, and distant lags the most, which steadies
    the forecasts of a model with many coefficients.

    For M series the model is::

        y_t = c + A_1 y_(t-1) + ... + A_lags y_(t-lags) + e_t,    e_t ~ N(0, Sigma)

    Series j's coefficient at lag l in equation i has a normal prior with variance
    ``Sigma_ii tightness^2 / (l^decay scales_j)``, around zero or, for an own first lag, around
    `own_lag`. Sigma is inverse Wishart with scale ``diag(scales)`` and M + 2 degrees of freedom.

    `fit` returns a `VARResult`, with forecasts, impulse responses and their bands. `evaluate`
    measures forecast errors out of sample.

    Parameters
    ----------
    frame : frame or array
        A column for each series. Dates, if any, are the index or a column, and are sorted. Gaps and
        missing values are refused.
    lags : int
        The number of lags, at least one.
    time : name, optional
        The column of dates, if it is not the only one of a date type.

    Raises
    ------
    DataError
        If a series is not numbers or has missing values, the dates have gaps or repeats, or there
        are fewer than ``2 * lags + 2`` periods.
    ValueError
        If `lags` is not a positive whole number.

    References
    ----------
    - Giannone, Lenza and Primiceri (2015). Prior selection for vector autoregressions. Review of
      Economics and Statistics.

    Examples
    --------
    >>> import statsmodels.api as sm, econshrink as es
    >>> data = sm.datasets.macrodata.load_pandas().data[["unemp", "infl", "tbilrate"]]
    >>> es.BayesianVAR(data, lags=4).fit().forecast(2).mean.shape
    (2, 3)
    """

    def __init__(self, frame: Data, lags: int, *, time: Hashable = None) -> None:
        check_count("lags", lags, 1)
        self.lags, self._series = lags, read_series(frame, time)
        total, m = self._series.values.shape
        if total < 2 * lags + 2:
            raise DataError(f"{lags} lags need {2 * lags + 2} periods or more; there are {total}.")
        check_size(total + 2 * m * (lags + 1), m * (lags + 1), "The VAR")

    def fit(
        self,
        *,
        tightness: Setting = "auto",
        decay: float = 2.0,
        own_lag: Values = 1.0,
        scales: Values | None = None,
        sum_of_coefficients: Setting | None = None,
        single_unit_root: Setting | None = None,
        intercept_variance: float | None = None,
        draws: int = 2000,
        seed: int = 0,
    ) -> VARResult:
        """Set the prior and compute the posterior, which has a closed form.

        For M series the model is::

            y_t = c + A_1 y_(t-1) + ... + A_lags y_(t-lags) + e_t,    e_t ~ N(0, Sigma)

        Series j's coefficient at lag l in equation i has a normal prior with variance
        ``Sigma_ii tightness^2 / (l^decay scales_j)``, around zero or, for an own first lag, around
        `own_lag`. Sigma is inverse Wishart with scale ``diag(scales)`` and M + 2 degrees of
        freedom.

        Parameters
        ----------
        tightness : float or "auto"
            The prior's overall spread; smaller is tighter. "auto", the default, maximizes the
            marginal likelihood, between 0.0001 and 5.
        decay : float, default 2.0
            The power of the lag by which a coefficient's prior variance falls.
        own_lag : float, array_like or mapping, default 1.0
            The own first lag's prior mean, for all series or by position or name: 1 for a series in
            levels, 0 for a growth rate.
        scales : array_like or mapping, optional
            Each series' scale, by position or by name. By default it is the series' residual
            variance on its own lags.
        sum_of_coefficients : float or "auto", optional
            Add dummy rows, with this tightness, that pull the sum of each series' own lags toward
            its `own_lag`, and that of the others' toward zero. They are built on the mean of the
            first `lags` periods explained.
        single_unit_root : float or "auto", optional
            Add a dummy row, with this tightness, that favours a unit root which the series may
            share. It is built on the same mean.
        intercept_variance : float, optional
            The intercept's prior variance over Sigma_ii. By default it is diffuse at any level.
        draws : int, default 2000
            The number of posterior draws behind the bands, at least 100.
        seed : int, default 0
            The seed of those draws.

        Returns
        -------
        VARResult
            It has the posterior means `params`, their deviations `bse`, `sigma`, the chosen
            `tightness`, `forecast()`, `irf()`, `fevd()` and `summary()`.

        Raises
        ------
        DataError
            If a series is constant or follows exactly from its own past, or `own_lag` or `scales`
            does not match the series.
        ValueError
            If an option has a value that this model does not accept.

        References
        ----------
        - Giannone, Lenza and Primiceri (2015). Prior selection for vector autoregressions. Review
          of Economics and Statistics.

        Examples
        --------
        >>> import statsmodels.api as sm, econshrink as es
        >>> data = sm.datasets.macrodata.load_pandas().data[["unemp", "infl"]]
        >>> result = es.BayesianVAR(data, lags=2).fit(tightness=0.2, own_lag={"infl": 0})
        >>> result.params.shape, result.forecast(4).mean.shape
        ((5, 2), (4, 2))
        """
        check_draws("draws", draws, 100, len(self._series.names) ** 2 * (self.lags + 1))
        check_count("seed", seed, 0)
        check_between("decay", decay, 0, 20, closed=True)
        if intercept_variance is not None:
            check_between("intercept_variance", intercept_variance, 0)
        given = dict(zip(BOUNDS, (tightness, sum_of_coefficients, single_unit_root), strict=True))
        chosen = [
            name for name, value in given.items() if isinstance(value, str) and value == "auto"
        ]
        for name, value in given.items():
            if name not in chosen and (value is not None or name == "tightness"):
                check_between(f"{name}, unless 'auto',", value, 0)
        settings: dict[str, Any] = given | dict.fromkeys(chosen, np.nan)
        prior = Prior(
            decay=decay,
            own_lag=by_name(own_lag, self._series.names, "own_lag", 1.0),
            scales=by_name(scales, self._series.names, "scales", np.nan),
            intercept_variance=intercept_variance,
            **settings,
        )
        if (prior.scales <= 0).any():
            raise ValueError("`scales` must be above zero.")
        found = self._posterior(prior)
        notes = [
            f"The chosen {name} is at the end of its range, {end:g}."
            for name in chosen
            for end in BOUNDS[name]
            if abs(getattr(found.prior, name) / end - 1) < _AT_END
        ]
        return VARResult(
            _series=self._series,
            _posterior=found,
            _count=draws,
            _seed=seed,
            _chosen=chosen,
            _notes=notes,
        )

    def _posterior(self, prior: Prior) -> Posterior:
        data = Lagged(self._series.values, self.lags)
        if np.isnan(prior.scales).any():
            scales = np.where(np.isnan(prior.scales), data.own_variances(), prior.scales)
            size = np.abs(data.values).max(axis=0)
            if len(exact := np.flatnonzero(np.sqrt(scales) <= _EXACT * size)):
                raise DataError(
                    f"Series {listing(self._series.names[j] for j in exact)} is constant, or "
                    "follows exactly from its own past, as a date does. Drop it, or pass it "
                    "as `time`."
                )
            prior = replace(prior, scales=scales)
        return posterior(data, prior)

    def evaluate(
        self, steps: int = 4, *, initial: int | None = None, window: int | None = None, **prior: Any
    ) -> pd.DataFrame:
        """Return root mean squared forecast errors out of sample, from a rolling origin.

        Each origin refits on earlier periods alone, the prior's scales and tightness included.
        Rows are (series, step). Columns are this model, the unrestricted VAR and the random walk.

        Parameters
        ----------
        steps : int
        initial : int, optional
            Periods before the first forecast; by default half of them.
        window : int, optional
            Fit on this many of the latest periods, not on all earlier ones.
        **prior
            The options of `fit`.
        """
        check_count("steps", steps, 1)
        values, names = self._series.values, self._series.names
        initial = len(values) // 2 if initial is None else initial
        check_count("initial", initial, 2 * self.lags + 2)
        if window is not None:
            check_count("window", window, 2 * self.lags + 2)
        if initial + steps > len(values):
            raise DataError(f"{len(values)} periods are too few for {initial} and {steps} steps.")
        if {"draws", "seed"} & prior.keys():
            raise TypeError("evaluate() makes no draws, so it takes neither `draws` nor `seed`.")
        errors, model = np.full((len(values) - initial, 3, steps, len(names)), np.nan), copy(self)
        for i, end in enumerate(range(initial, len(values))):
            past, actual = values[max(end - (window or end), 0) : end], values[end : end + steps]
            model._series = replace(self._series, values=past)
            found = model.fit(**prior)._posterior
            coef = np.array([found.coef, found.data.least_squares()])
            errors[i, :2, : len(actual)] = (
                found.data.project(coef, np.zeros((2, *actual.shape))) - actual
            )
            errors[i, 2, : len(actual)] = past[-1] - actual
        squares = [np.square(errors[: len(errors) - h, :, h]).mean(axis=0) for h in range(steps)]
        index = pd.MultiIndex.from_product([names, range(1, steps + 1)], names=["series", "step"])
        table = np.sqrt(squares).transpose(2, 0, 1).reshape(-1, 3)
        return pd.DataFrame(table, index, ["Bayesian VAR", "Unrestricted VAR", "Random walk"])

    def __repr__(self) -> str:
        return f"<BayesianVAR({self.lags}) model of {listing(self._series.names)}>"
