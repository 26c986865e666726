"""The outcome's family: least squares, or a binary or count likelihood and its maximum."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.engine.likelihood import LOGIT, POISSON

from .rank import ROUNDING

FamilyName = Literal["gaussian", "binomial", "poisson"]

LEAST_VARIANCE = 1e-200  # so that a row predicted perfectly still has a working residual
_INDEX_RANGE = -700, 500  # beyond these, exp underflows, or sums of it overflow
_MOST_STEPS = 30  # of Newton's method, and of halvings in each; a maximum takes under ten
_SETTLED = 1e-7  # a change in the index; convergence is quadratic, so the error is its square
_DRIFTING = 1e-3  # share of the largest change at which a row still moves with it
_FLAT = 1e-12  # a relative rise in the loss that is rounding error
_WELL_CONDITIONED = 1e-9  # least eigenvalue over greatest, for the normal equations to serve


class Family:
    """Least squares, and the base of the likelihoods."""

    name: FamilyName = "gaussian"
    suffix, loss, refit = "", "squared error", "post-OLS"  # words for summaries and plots
    outcomes = "any number"

    def mean(self, index: Floats) -> Floats:
        """The expected outcome at an index that includes any offset."""
        return index

    def impossible(self, y: Floats) -> Flags:
        """Mark the values that the outcome cannot have."""
        return np.zeros(len(y), bool)


class Likelihood(Family, ABC):
    """A row's log-likelihood is ``y * index - cumulant(index)``."""

    loss, refit = "deviance", "post-MLE"
    ratio: str  # what the exponential of a coefficient is called
    events_per_column: int  # with fewer, the estimate is biased, or the columns separate outcomes
    code: int  # the engine's

    @abstractmethod
    def cumulant(self, index: Floats) -> Floats: ...

    @abstractmethod
    def variance(self, index: Floats) -> Floats: ...

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def perfect(self, y: Floats) -> Floats:
        """Each row's log-likelihood under a perfect fit."""

    @abstractmethod
    def events(self, y: Floats) -> int:
        """How many rows inform the fit."""

    @abstractmethod
    def extremes(self, y: Floats) -> list[Flags]:
        """Mark the rows at each outcome that an infinite index gives."""

    def varying(self, y: Floats, codes: Ints) -> Flags:
        """Mark the rows that remain once no level of any effect has one such outcome throughout."""
        keep, others = np.ones(len(y), bool), [~each for each in self.extremes(y)]
        while True:
            mixed = [np.bincount(way, keep & each)[way] > 0 for way in codes for each in others]
            if (left := keep & np.all(mixed, axis=0)).sum() == keep.sum():
                return keep
            keep = left

    @abstractmethod
    def typical(self, mean: float) -> tuple[float, float]:
        """Given the outcome's mean: a fitted mean to start from, and the size of the curvature."""


def _exp(index: Floats) -> Floats:
    return np.asarray(np.exp(np.clip(index, *_INDEX_RANGE)))


def _x_log_x(p: Floats) -> Floats:
    return p * np.log(np.where(p > 0, p, 1.0))


class Binomial(Likelihood):
    name, suffix, ratio, outcomes, code = "binomial", " (logit)", "odds ratio", "0 or 1", LOGIT
    events_per_column = 6

    def mean(self, index: Floats) -> Floats:
        odds = _exp(index)
        return odds / (1 + odds)

    def impossible(self, y: Floats) -> Flags:
        return np.asarray((y != 0) & (y != 1))

    def cumulant(self, index: Floats) -> Floats:
        return np.asarray(np.maximum(index, 0) + np.log1p(np.exp(-np.abs(index))))

    def variance(self, index: Floats) -> Floats:
        small = self.mean(-np.abs(index))
        return small * (1 - small)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean))

    def perfect(self, y: Floats) -> Floats:
        return _x_log_x(y) + _x_log_x(1 - y)

    def events(self, y: Floats) -> int:
        return int(min(np.count_nonzero(y), np.count_nonzero(1 - y)))

    def extremes(self, y: Floats) -> list[Flags]:
        return [y == 0, y == 1]

    def typical(self, mean: float) -> tuple[float, float]:
        return 0.5, 1.0


class Poisson(Likelihood):
    name, suffix, ratio, code = "poisson", " (Poisson)", "rate ratio", POISSON
    events_per_column = 4  # further columns hardly bias a Poisson regression
    outcomes = "zero or more"

    def mean(self, index: Floats) -> Floats:
        return _exp(index)

    cumulant = variance = mean

    def impossible(self, y: Floats) -> Flags:
        return y < 0

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def perfect(self, y: Floats) -> Floats:
        return _x_log_x(y) - y

    def events(self, y: Floats) -> int:
        return int(np.count_nonzero(y))

    def extremes(self, y: Floats) -> list[Flags]:
        return [y == 0]

    def typical(self, mean: float) -> tuple[float, float]:
        return mean, mean or 1.0


GAUSSIAN, BINOMIAL = Family(), Binomial()
FAMILIES: dict[str, Family] = {each.name: each for each in (GAUSSIAN, BINOMIAL, Poisson())}


@record
class Outcome:
    """An outcome as given, with its likelihood and an offset to its index."""

    family: Likelihood
    y: Floats
    offset: Floats

    @property
    def events(self) -> int:
        """Rows with a positive count, or with the rarer of two outcomes."""
        return self.family.events(self.y)

    def take(self, rows: Ints) -> Outcome:
        return replace(self, y=self.y[rows], offset=self.offset[rows])

    def residual(self, index: Floats) -> Floats:
        return self.y - self.family.mean(index)

    def deviance(self, index: Floats) -> Floats:
        """Twice each row's log-likelihood below that of a perfect fit."""
        return 2 * (self.family.cumulant(index) - self.y * index + self.family.perfect(self.y))

    def maximize(
        self, columns: Floats, weights: Floats, start: Floats | None = None
    ) -> Floats | None:
        """Return the maximum-likelihood coefficients, or None if the columns separate the outcome.

        `start` is an index to begin from.
        """
        coef, drifting = self.newton(columns, weights, start)
        return None if drifting.any() else coef

    def without_separation(self, columns: Floats, weights: Floats) -> tuple[Floats, Ints]:
        """The maximum-likelihood coefficients, on the rows that the columns do not separate."""
        rows = np.arange(len(weights))
        while True:
            coef, drifting = self.take(rows).newton(columns[:, rows], weights[rows])
            rows = rows[~drifting]
            if not (drifting.any() and len(rows)):
                return coef, rows

    def newton(
        self, columns: Floats, weights: Floats, start: Floats | None = None
    ) -> tuple[Floats, Flags]:
        """Return the last of Newton's coefficients, and the rows that the columns separate.

        Under separation every step moves those rows' index by about one, without end. A maximum
        that exists is reached in far fewer than the steps allowed here.
        """
        family, y = self.family, self.y
        if start is None:
            start = family.link((y + family.typical(float(weights @ y / weights.sum()))[0]) / 2)
        index, coef = start, np.zeros(len(columns))
        gap = index - self.offset  # what coef leaves of the index
        loss = np.inf if gap.any() else float(weights @ (family.cumulant(index) - y * index))
        for _ in range(_MOST_STEPS):
            variance = np.maximum(family.variance(index), LEAST_VARIANCE)
            root = np.sqrt(weights * variance)
            step = _newton_step(columns * root, (gap + self.residual(index) / variance) * root)
            for _ in range(_MOST_STEPS):
                moved = self.offset + (coef + step) @ columns
                after = float(weights @ (family.cumulant(moved) - y * moved))
                if after <= loss + _FLAT * (abs(loss) + weights @ y):
                    break
                step /= 2
            change = np.abs(moved - index)
            coef, index, loss, gap = coef + step, moved, after, 0 * gap
            if change.max() < _SETTLED:
                break
        return coef, change >= max(_SETTLED, _DRIFTING * change.max())


def _newton_step(rows: Floats, target: Floats) -> Floats:
    """By the normal equations, unless those would lose the small directions that separate."""
    sizes, vectors = np.linalg.eigh(rows @ rows.T)
    if len(sizes) and sizes[0] > _WELL_CONDITIONED * sizes[-1]:
        return np.asarray(vectors @ (rows @ target @ vectors / sizes))
    return np.asarray(np.linalg.lstsq(rows.T, target, 10 * ROUNDING)[0])
