"""The logit and Poisson losses, with the quadratic approximation that the solvers minimize."""

from math import exp, log1p, sqrt
from typing import NamedTuple

from .jit import Floats, Ints, helper
from .vectors import add, assign, dot, products


class Likelihood(NamedTuple):
    """The loss is sum(weights * (cumulant(eta) - y * eta)), with eta = offset + coef @ columns."""

    binomial: bool
    y: Floats
    weights: Floats
    offset: Floats
    columns: Floats
    scaled: Floats
    rows: Floats  # eta, the weighted residual, and the weighted variance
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
    for i in range(n):
        if model.binomial:
            odds = exp(-abs(eta[i]))
            small = odds / (1.0 + odds)
            mean, spread = 1.0 - small if eta[i] > 0.0 else small, small * (1.0 - small)
            cumulant = max(eta[i], 0.0) + log1p(odds)
        else:
            cumulant = mean = spread = exp(min(eta[i], 500.0))
        loss += weights[i] * (cumulant - y[i] * eta[i])
        residual[i], variance[i] = weights[i] * (y[i] - mean), weights[i] * max(spread, 1e-12)
    return loss


@helper
def score(model: Likelihood, out: Floats) -> None:
    """Write minus the gradient at the point last evaluated."""
    for j in range(len(out)):
        out[j] = dot(model.rows[1, : len(model.y)], model.columns[j])


@helper
def information(model: Likelihood, size: int, out: Floats) -> None:
    """Write the Hessian at the point last evaluated."""
    n = len(model.y)
    root = model.rows[2, :n]
    for i in range(n):
        root[i] = sqrt(root[i])
    for j in range(size):
        column, scaled = model.columns[j], model.scaled[j]
        for i in range(n):
            scaled[i] = column[i] * root[i]
    products(model.scaled, model.picks[:size], model.scaled[:size], n, None, 0, out)
    for s in range(size):
        for t in range(s):
            out[t, s] = out[s, t]
