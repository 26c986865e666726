"""The posterior of a Bayesian VAR, and what it implies."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, record
from econshrink.data.series import Series
from econshrink.errors import check_between, check_count, listing
from econshrink.report import time_plots
from econshrink.report.frames import frame_grid, make_summary, name_index, series

from .method import BOUNDS, Posterior, responses

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from econshrink.report.summary import Summary


@record
class Bands:
    """Paths with posterior bands. Columns are the series or, for shocks, (series, shock)."""

    _values: Floats
    _index: pd.Index
    _columns: pd.Index
    _simulate: Callable[[], Floats]
    _label: str
    _history: Series | None = None

    @property
    def mean(self) -> pd.DataFrame:
        """The path at the posterior mean of the parameters. It needs no draws."""
        return self._frame(self._values.copy())

    def _frame(self, values: Floats) -> pd.DataFrame:
        by_step = values.reshape(len(self._index), -1)
        return pd.DataFrame(by_step, self._index, self._columns, copy=False)

    @cached_property
    def _sorted(self) -> Floats:
        draws = self._simulate()
        return np.sort(np.ascontiguousarray(draws.reshape(len(draws), -1).T), axis=1)

    def quantile(self, level: float) -> pd.DataFrame:
        """Return a quantile of the draws at each step; one half gives the median."""
        check_between("level", level, 0, 1)
        low, share = divmod(level * (self._sorted.shape[1] - 1), 1)
        values = self._sorted[:, int(low) : int(low) + 2] @ [1 - share, share]
        return self._frame(values)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return pointwise credible bands, under the headings "lower" and "upper"."""
        check_between("alpha", alpha, 0, 1)
        bounds = {"lower": self.quantile(alpha / 2), "upper": self.quantile(1 - alpha / 2)}
        return pd.concat(bounds, axis=1)

    def plot(self, ax: Axes | None = None, *, name: Hashable = None, history: int = 24) -> Axes:
        """Draw a fan chart of one column, by default the first, with 50%, 68% and 90% bands.

        A forecast follows the last `history` observations.
        """
        check_count("history", history, 0)
        names = self._columns.tolist()
        name = names[0] if name is None else name
        if name not in names:
            raise ValueError(f"{name!r} is not among {listing(names)}.")
        bands = {
            level: [self.quantile((1 + side * level) / 2)[name] for side in (-1, 1)]
            for level in (0.9, 0.68, 0.5)
        }
        past = None
        if given := self._history:
            past = pd.Series(given.values[:, names.index(name)], given.dates).tail(history)
        label = self._label.format(*self.mean[name].name) if past is None else str(name)
        return time_plots.fan(ax, self.mean[name], bands, past, label)

    def __repr__(self) -> str:
        return repr(self.mean)


@record
class VARResult:
    """A vector autoregression's posterior, given the prior's settings."""

    _series: Series
    _posterior: Posterior
    _count: int
    _seed: int
    _chosen: list[str]
    _notes: list[str]

    @property
    def nobs(self) -> int:
        """Periods explained: all but the first `lags`."""
        return self._posterior.data.n

    def _frame(self, values: Floats) -> pd.DataFrame:
        names, lags = self._series.names, range(1, self._posterior.data.lags + 1)
        rows = ["Intercept", *(f"L{lag}.{name}" for lag in lags for name in names)]
        return pd.DataFrame(values, name_index(rows), name_index(names), copy=False)

    @property
    def params(self) -> pd.DataFrame:
        """Posterior means, with a column for each equation, in statsmodels' order."""
        return self._frame(self._posterior.data.raw(self._posterior.coef))

    @property
    def bse(self) -> pd.DataFrame:
        """Posterior standard deviations."""
        post, data = self._posterior, self._posterior.data
        root = np.linalg.inv(post.after[: data.k, : data.k])
        root[0] -= np.tile(data.level, data.lags) @ root[1:]
        return self._frame(np.sqrt(np.outer(np.square(root).sum(axis=1), post.sigma.diagonal())))

    @property
    def sigma(self) -> pd.DataFrame:
        """The posterior mean of the errors' covariance matrix."""
        return pd.DataFrame(self._posterior.sigma, *[name_index(self._series.names)] * 2)

    @property
    def log_marginal_likelihood(self) -> float:
        """The log density of the data, given the first `lags` periods and any dummy rows."""
        return self._posterior.log_marginal_likelihood

    @property
    def tightness(self) -> float:
        """The overall tightness that was used."""
        return self._posterior.prior.tightness

    @property
    def settings(self) -> dict[str, Any]:
        """The prior as used; ``fit(**settings)`` repeats the fit."""
        return {
            name: series(value, self._series.names) if isinstance(value, np.ndarray) else value
            for name, value in vars(self._posterior.prior).items()
        }

    @cached_property
    def _draws(self) -> tuple[Floats, Floats]:
        return self._posterior.draw(self._count, np.random.default_rng(self._seed))

    def forecast(self, steps: int) -> Bands:
        """Forecast the next periods. Bands count future shocks and parameter uncertainty."""
        check_count("steps", steps, 1)
        post, given, names = self._posterior, self._series, name_index(self._series.names)
        path = post.data.project(post.coef[None], np.zeros((1, steps, post.data.m)))[0]
        return Bands(
            _values=path,
            _index=given.following(steps),
            _columns=names,
            _simulate=partial(self._paths, steps),
            _label="",
            _history=given,
        )

    def _paths(self, steps: int) -> Floats:
        (coef, roots), rng = self._draws, np.random.default_rng([self._seed, 1])
        shocks = rng.standard_normal((steps, *roots.shape[:2])).swapaxes(0, 1) @ roots
        return self._posterior.data.project(coef, shocks)

    def irf(self, steps: int) -> Bands:
        """Responses, from impact to `steps` later, to shocks of one standard deviation.

        Shocks are identified by Cholesky's ordering: a series moves on impact with its own shock
        and those of the columns before it.
        """
        return self._by_shock(steps, False, "Response of {} to {}")

    def fevd(self, steps: int) -> Bands:
        """Each shock's share in the variance of forecast errors, 1 to `steps` periods ahead."""
        return self._by_shock(steps, True, "Share of {} due to {}")

    def _by_shock(self, steps: int, shares: bool, label: str) -> Bands:
        check_count("steps", steps, int(shares))
        names, values = name_index(self._series.names), self._responses(steps, shares, False)
        index = pd.RangeIndex(int(shares), steps + 1, name="step")
        columns = pd.MultiIndex.from_product([names, names], names=["series", "shock"])
        return Bands(
            _values=values,
            _index=index,
            _columns=columns,
            _simulate=partial(self._responses, steps, shares, True),
            _label=label,
        )

    def _responses(self, steps: int, shares: bool, drawn: bool) -> Floats:
        post = self._posterior
        at = self._draws if drawn else (post.coef[None], post.root[None])
        values = responses(at[0], at[1], steps - shares)
        if shares:
            values = np.cumsum(values**2, axis=1)
            values /= values.sum(axis=3, keepdims=True)
        return values

    def summary(self) -> Summary:
        """Return a statsmodels Summary, with a table for each equation."""
        data, dates, prior = self._posterior.data, self._series.dates, self._posterior.prior
        first, last = dates[[data.lags, -1]].astype(str)
        facts = [("Series", str(data.m)), ("Lags", str(data.lags))]
        facts += [("First", first), ("Last", last), ("No. observations", f"{data.n:,}")]
        facts += [("Log marginal lik.", f"{self.log_marginal_likelihood:,.3f}")]
        for name in (*BOUNDS, "decay"):
            if (value := getattr(prior, name)) is not None:
                facts.append((name.replace("_", " ").capitalize(), f"{value:.4g}"))
        params, errors = self.params, self.bse
        grids = [
            frame_grid(pd.DataFrame({"mean": params[name], "sd": errors[name]}), f"Equation {name}")
            for name in self._series.names
        ]
        chosen = f"Chosen by marginal likelihood, and then held fixed: {listing(self._chosen)}."
        notes = [chosen, *self._notes] if self._chosen else self._notes
        return make_summary("Bayesian VAR, Minnesota prior", facts, grids, notes)

    def __repr__(self) -> str:
        data = self._posterior.data
        return f"<Bayesian VAR({data.lags}) of {data.m} series: {data.n:,} periods>"
