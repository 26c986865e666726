"""A user's likelihood and penalty, in coordinates that the optimizer can move freely."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import cached_property, partial

import numpy as np

from econshrink.arrays import Flags, Floats, record

LAST_DIGITS = 1e-13  # relative rounding error, with a margin
# A kink's slope is the same at both of these relative steps, to within the share that follows.
# A smooth function's would fall tenfold.
_KINK_STEPS, _SAME_SLOPE = np.array([1e-6, 1e-7]), 0.01
_DEFINITE = 1e-10  # the least eigenvalue of a Hessian's correlations that is clearly above zero
_NUDGE = 0.01  # moves the other parameters off their start, where they may be at a kink too


@record
class ParameterPenalty:
    """P(theta) = smooth(theta) + sum(rough * |theta - center|^power), with a power below two."""

    center: Floats
    rough: Floats
    power: float = 1.0
    smooth: Callable[[Floats], float] | None = None
    foreign: bool = False  # written by the user, so that it may have no lower bound

    def __call__(self, theta: Floats) -> float:
        value = float(self.rough @ np.abs(theta - self.center) ** self.power)
        return value + (self.smooth(theta) if self.smooth else 0.0)

    @property
    def convex(self) -> bool:
        """Whether it is known to add no second mode."""
        return self.power >= 1 and not self.foreign

    @property
    def selects(self) -> bool:
        """Whether it can hold a parameter exactly at its center."""
        return self.power <= 1 and bool(self.rough.any())


def with_kinks(
    function: Callable[[Floats], float], center: Floats, start: Floats, positive: Flags
) -> ParameterPenalty:
    """Split off any kink that a function has at a parameter's center, as |theta| or SCAD has."""
    kinks, size = np.zeros(len(start)), np.where(start != 0, np.abs(start), 1.0)
    generic = start + _NUDGE * size * (2 + np.sin(np.arange(len(start))))  # no two are equal
    for j in np.flatnonzero(~positive | (center > 0)):
        steps, at = size[j] * _KINK_STEPS, np.tile(generic, (5, 1))
        at[:, j] = center[j] + np.r_[0, steps, -steps]
        values = np.array([function(theta) for theta in at])
        coarse, fine = (values[1:3] + values[3:] - 2 * values[0]) / (2 * steps)
        noise = LAST_DIGITS * abs(values[0]) / steps[1]
        if noise < fine < np.inf and abs(coarse / fine - 1) < _SAME_SLOPE:
            kinks[j] = coarse
    smooth = partial(_without_kinks, function, center, kinks)
    return ParameterPenalty(center=center, rough=kinks, smooth=smooth, foreign=True)


def _without_kinks(
    function: Callable[[Floats], float], center: Floats, kinks: Floats, theta: Floats
) -> float:
    return float(function(theta) - kinks @ np.abs(theta - center))


@record
class Derivatives:
    """Of the log-likelihood, in theta."""

    scores: Callable[[Floats], Floats]  # a row for each observation
    total: Callable[[Floats], Floats] | None = None  # their sum, if that is quicker
    hessian: Callable[[Floats], Floats] | None = None  # of the sum; it only guides the search
    concave: bool = False  # so that there is no saddle


@record
class Objective:
    """-counts @ loglike(theta) + lam * P(theta), as a function of x.

    x is theta less its center or, for a positive parameter, the log of their ratio (or of theta
    alone, without a positive center). So every kink of the penalty is at x = 0.
    """

    loglike: Callable[[Floats], Floats]
    positive: Flags
    penalty: ParameterPenalty
    lam: float
    counts: Floats = field(repr=False)
    unit: float = 1.0  # it divides the whole
    mix: Floats | None = None  # turns x into those coordinates, if they are nearly collinear
    derivatives: Derivatives | None = None

    @cached_property
    def _origin(self) -> Floats:
        center = self.penalty.center
        return np.where(self.positive & (center <= 0), 1.0, center)

    @cached_property
    def _rows(self) -> slice | Flags:
        return slice(None) if self.counts.all() else self.counts > 0

    @cached_property
    def whole(self) -> bool:
        """Whether each row counts once."""
        return bool((self.counts == 1).all())

    @property
    def convex(self) -> bool:
        concave = bool(self.derivatives and self.derivatives.concave)
        return concave and (self.penalty.convex or not self.lam) and not self.positive.any()

    @cached_property
    def weights(self) -> Floats:
        """Of each of `terms`."""
        return np.append(self.counts[self._rows], 1.0)

    @cached_property
    def rough(self) -> Floats:
        """The weights on |x|^power. They agree with the penalty's near x = 0."""
        near = np.where(self.positive, np.maximum(self.penalty.center, 0), 1.0)
        return np.asarray(self.lam * self.penalty.rough * near**self.penalty.power / self.unit)

    def theta(self, x: Floats) -> Floats:
        theta = self._origin + (x if self.mix is None else self.mix @ x)
        if self.positive.any():
            theta[self.positive] = (self._origin * np.exp(x * self.positive))[self.positive]
        return theta

    def x(self, theta: Floats) -> Floats:
        ratio = np.where(self.positive, theta, 1.0) / np.where(self.positive, self._origin, 1.0)
        x = np.where(self.positive, np.log(ratio), theta - self._origin)
        return x if self.mix is None else np.asarray(np.linalg.solve(self.mix, x), float)

    def jacobian(self, x: Floats) -> Floats:
        """Of theta in x."""
        jacobian = np.diag(np.where(self.positive, self.theta(x), 1.0))
        return jacobian if self.mix is None else jacobian @ self.mix

    def terms(self, x: Floats) -> Floats:
        """Each observation's loss, and then the smooth part of the penalty."""
        theta, terms = self.theta(x), np.empty(len(self.weights))
        try:
            np.divide(self.loglike(theta)[self._rows], -self.unit, out=terms[:-1])
            terms[-1] = self.lam and self.lam * self.penalty(theta) / self.unit - self._powers(x)
        except ValueError, ArithmeticError:  # as math.log and a Cholesky factor raise
            terms[:] = np.nan
        return terms

    def row_scores(self, x: Floats) -> Floats:
        """The derivatives of each observation's loss, in a row for each parameter."""
        assert self.derivatives
        scores, jacobian = (
            self.derivatives.scores(self.theta(x))[self._rows],
            self.jacobian(x) / -self.unit,
        )
        return (scores * jacobian.diagonal() if self.mix is None else scores @ jacobian).T

    def loss_gradient(self, x: Floats) -> Floats:
        """Their sum."""
        assert self.derivatives
        theta, total = self.theta(x), self.derivatives.total if self.whole else None
        found = (
            total(theta)
            if total
            else self.weights[:-1] @ self.derivatives.scores(theta)[self._rows]
        )
        return found @ self.jacobian(x) / -self.unit

    def loss_hessian(self, x: Floats) -> Floats | None:
        """As it would be at a maximum of the likelihood. None unless known and positive."""
        if not (self.derivatives and self.derivatives.hessian and self.whole):
            return None
        jacobian = self.jacobian(x)
        hessian = jacobian.T @ self.derivatives.hessian(self.theta(x)) @ jacobian / -self.unit
        size = np.sqrt(np.abs(hessian.diagonal()))
        scaled = (hessian + hessian.T) / 2 / size / size[:, None]
        positive = np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > _DEFINITE
        return scaled * size * size[:, None] if positive else None

    @cached_property
    def without_rows(self) -> Objective:
        """The penalty alone."""
        none = np.empty(0)
        return replace(self, loglike=lambda _: none, counts=none, derivatives=None)

    def _powers(self, x: Floats) -> float:
        """The part of the penalty that `terms` leaves out."""
        return float(self.rough @ np.abs(x) ** self.penalty.power)

    def rise(self, x: Floats, base: Floats, terms: Floats, there: Floats | None = None) -> float:
        """The objective at x less that at `base`, whose terms are given; inf where undefined."""
        there = self.terms(x) if there is None else there
        change = self.weights @ (there - terms) + self._powers(x) - self._powers(base)
        return float(change) if change == change else np.inf

    def at(self, lam: float | None = None, counts: Floats | None = None) -> Objective:
        """The same at another level, or on a resample."""
        lam, counts = self.lam if lam is None else lam, self.counts if counts is None else counts
        return replace(self, lam=lam, counts=counts)
