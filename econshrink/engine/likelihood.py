"""The logit and Poisson losses, with the quadratic approximation that the solvers minimize."""

from math import factorial
from typing import Any, NamedTuple

import numpy as np

from econshrink.arrays import Floats, Ints

from .jit import each, either, exp, helper, inlined, sqrt, summed
from .vectors import add, assign, cross, dot

LOGIT, POISSON = range(2)
_CERTAIN = 40.0  # log odds past which a probability is one, to double precision
_LARGEST_LOG_MEAN = 500.0  # keeps a wild trial step's loss finite; exp overflows at 709
_LEAST_VARIANCE = 1e-12  # keeps the Hessian positive where rows are predicted perfectly


class Likelihood(NamedTuple):
    """The loss is sum(weights * (cumulant(eta) - y * eta)), with eta = offset + coef @ columns."""

    family: int
    y: Floats
    weights: Floats
    offset: Floats
    columns: Floats
    scaled: Floats
    rows: Floats  # eta, the weighted residual, the weighted variance, and its last root
    informed: Ints  # how many columns the Hessian has
    picks: Ints  # 0, 1, 2, ...


@helper
def evaluate(model: Likelihood, coef: Floats) -> float:
    """Return the loss, and leave each row's residual and variance in `rows`."""
    y, weights, n = model.y, model.weights, len(model.y)
    eta, residual, variance = model.rows[0, :n], model.rows[1, :n], model.rows[2, :n]
    assign(eta, 1.0, model.offset)
    for j in range(len(coef)):
        if coef[j] != 0.0:
            add(eta, coef[j], model.columns[j])
    loss = 0.0
    for i in each(n if model.family == LOGIT else 0):
        odds = _exp_of_minus(_at_most(abs(eta[i]), _CERTAIN))
        small = odds / (1.0 + odds)
        loss += summed(weights[i] * (_at_least(eta[i], 0.0) + _log1p(odds) - y[i] * eta[i]))
        residual[i] = weights[i] * (y[i] - either(eta[i] > 0.0, 1.0 - small, small))
        variance[i] = weights[i] * _at_least(small * (1.0 - small), _LEAST_VARIANCE)
    for i in each(0 if model.family == LOGIT else n):
        mean = exp(_at_most(eta[i], _LARGEST_LOG_MEAN))
        loss += summed(weights[i] * (mean - y[i] * eta[i]))
        residual[i] = weights[i] * (y[i] - mean)
        variance[i] = weights[i] * _at_least(mean, _LEAST_VARIANCE)
    return loss


@inlined
def _at_most(x: float, bound: float) -> Any:
    return either(x > bound, bound, x)


@inlined
def _at_least(x: float, bound: float) -> Any:
    return either(x < bound, bound, x)


# The library's exp and log1p take one number at a time. These series vectorize, and agree to 1e-14.
_EXP_TERMS, _SQUARINGS, _ATANH_TERMS = 14, 7, 16
_EXP = np.array([1 / factorial(k) for k in reversed(range(_EXP_TERMS))])
_ATANH = 2 / np.arange(2 * _ATANH_TERMS - 1, 0, -2)


@inlined
def _exp_of_minus(x: float) -> float:
    """For x in [0, _CERTAIN]."""
    total = 0.0
    for k in range(_EXP_TERMS):
        total = total * (-x / (1 << _SQUARINGS)) + _EXP[k]
    for _ in range(_SQUARINGS):
        total *= total
    return total


@inlined
def _log1p(x: float) -> float:
    """For x in [0, 1]."""
    total, z = 0.0, x / (2.0 + x)
    for k in range(_ATANH_TERMS):
        total = total * (z * z) + _ATANH[k]
    return total * z


@helper
def score(model: Likelihood, out: Floats) -> None:
    """Write minus the gradient at the point last evaluated."""
    for j in range(len(out)):
        out[j] = dot(model.rows[1, : len(model.y)], model.columns[j])


@helper
def information(model: Likelihood, old: int, size: int, out: Floats) -> None:
    """Write the Hessian at the point last evaluated, or extend that of `old` columns as it is."""
    n = len(model.y)
    variance, root = model.rows[2, :n], model.rows[3, :n]
    for i in each(0 if old else n):
        root[i] = sqrt(variance[i])
    for j in range(old, size):
        column, scaled = model.columns[j], model.scaled[j]
        for i in each(n):
            scaled[i] = column[i] * root[i]
    cross(model.scaled, model.picks[:size], old, n, out)
    model.informed[0] = size
