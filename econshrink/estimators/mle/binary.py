"""Binary and ordered likelihoods that stay exact far in the tails.

statsmodels floors or rounds their probabilities. A search then gains by giving up on the rows that
it fits worst, and one skewed regressor is enough for that.
"""

from collections.abc import Callable
from math import pi, sqrt
from typing import Any

import numpy as np

from econshrink.arrays import Floats

from .objective import Derivatives


def _logit(index: Floats, order: int) -> Any:
    """The logarithm of a distribution function, or its first or second derivative."""
    if order == 0:
        return np.minimum(index, 0) - np.log1p(np.exp(-np.abs(index)))
    slope = 1 / (1 + np.exp(index))
    return slope if order == 1 else slope * (slope - 1)


def _probit(index: Floats, order: int) -> Any:
    from scipy.special import erfcx, log_ndtr

    if order == 0:
        return log_ndtr(index)
    slope = sqrt(2 / pi) / erfcx(-index / sqrt(2))
    return slope if order == 1 else -slope * (index + slope)


def _loglog(index: Floats, order: int) -> Any:
    return np.exp(-index) * (1 if order == 1 else -1)


def _cloglog(index: Floats, order: int) -> Any:
    hazard = np.exp(index)
    if order == 0:
        return np.log(-np.expm1(-hazard))
    slope = hazard / np.expm1(hazard)
    return slope if order == 1 else slope * (1 - slope - hazard)


# By statsmodels' name: the function for a success, and for a failure at minus the index.
LINKS: dict[str, tuple[Callable[[Floats, int], Floats], ...]] = {
    "Logit": (_logit, _logit),
    "Probit": (_probit, _probit),
    "LogLog": (_loglog, _cloglog),
    "CLogLog": (_cloglog, _loglog),
}


class Binary:
    """A model's share of successes in some trials. Each row's likelihood has a weight."""

    def __init__(self, model: Any, link: str, trials: Floats | None, weights: Floats) -> None:
        from scipy.special import gammaln

        self.exog, self.link = np.asarray(model.exog, float), link
        self.offset = model.predict(np.zeros(self.exog.shape[1]), which="linear")
        counts = np.array([model.endog, 1 - model.endog]) * (1 if trials is None else trials)
        self.rows = [np.flatnonzero(each) for each in counts]
        self.counts = [(each * weights)[rows] for each, rows in zip(counts, self.rows, strict=True)]
        ways = 0 if trials is None else gammaln(trials + 1) - gammaln(counts + 1).sum(axis=0)
        self.constant = ways * weights

    @np.errstate(over="ignore")
    def _in_index(self, theta: Floats, order: int) -> Floats:
        index, found = self.exog @ theta + self.offset, np.zeros(len(self.exog))
        sides = zip((1, -1), LINKS[self.link], self.rows, self.counts, strict=True)
        for sign, side, rows, counts in sides:
            found[rows] += sign**order * counts * side(sign * index[rows], order)
        return found

    def __call__(self, theta: Floats) -> Floats:
        return self._in_index(theta, 0) + self.constant

    def scores(self, theta: Floats) -> Floats:
        return self.exog * self._in_index(theta, 1)[:, None]

    def total(self, theta: Floats) -> Floats:
        return self._in_index(theta, 1) @ self.exog

    def hessian(self, theta: Floats) -> Floats:
        rooted = self.exog * np.sqrt(np.abs(self._in_index(theta, 2)))[:, None]
        return np.asarray(-(rooted.T @ rooted))

    @property
    def derivatives(self) -> Derivatives:
        return Derivatives(scores=self.scores, total=self.total, hessian=self.hessian, concave=True)


def ordered(model: Any, theta: Floats) -> Any:
    """Each row's log-likelihood in an OrderedModel."""
    cuts, index = model.transform_threshold_params(theta), model.predict(theta, which="linpred")
    low, high = (model.distr.logcdf(cuts[model.endog + k] - index) for k in (0, 1))
    return high + np.log(-np.expm1(low - high))
