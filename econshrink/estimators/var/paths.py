"""What a VAR's parameters imply: forecasts, conditional ones, responses and stability.

Coefficients, and the upper Cholesky factors of the errors' covariance, come with a leading axis
for the draws.
"""

import numpy as np

from econshrink.arrays import Floats

from .method import Lagged, Posterior

_AT_ONCE = 4_000_000  # values in the matrices that tie shocks to conditions


def _propagate(slopes: Floats, start: Floats, shocks: Floats) -> Floats:
    """Run y = lags @ slopes + shock, latest lag first. Shocks go by draw, step, path and series."""
    (draws, steps, paths, m), width = shocks.shape, slopes.shape[1]
    history = np.empty((draws, paths, steps * m + width))
    history[:, :, steps * m :] = start
    for step in range(steps):
        now = (steps - step) * m
        history[:, :, now - m : now] = history[:, :, now : now + width] @ slopes + shocks[:, step]
    return history[:, :, : steps * m].reshape(draws, paths, steps, m)[:, :, ::-1].swapaxes(1, 2)


def project(data: Lagged, coef: Floats, exog: Floats, shocks: Floats | float = 0.0) -> Floats:
    """Continue the series for each row of exog, with shocks by draw, step and series."""
    start = (data.values[: -data.lags - 1 : -1] - data.level).reshape(1, 1, -1)
    pushes = shocks + data.deterministic(exog) @ coef[:, : data.head]
    return _propagate(coef[:, data.head :], start, pushes[:, :, None])[:, :, 0] + data.level


def responses(data: Lagged, coef: Floats, roots: Floats, steps: int) -> Floats:
    """Responses to Cholesky shocks of one standard deviation, by draw, step, series and shock."""
    shocks = np.zeros((len(coef), steps + 1, *roots.shape[1:]))
    shocks[:, 0] = roots
    return _propagate(coef[:, data.head :], np.zeros(1), shocks).swapaxes(2, 3)


def continued(
    data: Lagged, coef: Floats, roots: Floats, noise: Floats, exog: Floats, known: Floats
) -> Floats:
    """Paths from standard normal noise, given the values in `known` that are not NaN.

    Each draw's noise moves by the least that meets those values, which gives it its exact
    conditional distribution (Waggoner and Zha, 1999; Jarocinski, 2010).
    """
    paths, (when, which) = project(data, coef, exog, noise @ roots), np.nonzero(~np.isnan(known))
    if not len(when):
        return paths
    span, noise = int(when.max()) + 1, noise.copy()
    since = when[:, None] - np.arange(span)
    size = max(_AT_ONCE // (span * data.m * max(len(when), data.m)), 1)
    for part in (slice(low, low + size) for low in range(0, len(coef), size)):
        effects = responses(data, coef[part], roots[part], span - 1)[:, since, which[:, None]]
        effects = (effects * (since >= 0)[:, :, None]).reshape(len(effects), len(when), -1)
        gaps = known[when, which] - paths[part, when, which]
        basis, upper = np.linalg.qr(effects.mT)
        moves = basis @ np.linalg.solve(upper.mT, gaps[:, :, None])
        noise[part, :span] += moves.reshape(-1, span, data.m)
    return np.where(np.isnan(known), project(data, coef, exog, noise @ roots), known)


def largest_roots(data: Lagged, coef: Floats) -> Floats:
    width = data.k - data.head
    companion = np.tile(np.eye(width, k=data.m), (len(coef), 1, 1))
    companion[:, :, : data.m] = coef[:, data.head :]
    return np.asarray(np.abs(np.linalg.eigvals(companion)).max(axis=1))


def judged(found: Posterior, draws: tuple[Floats, Floats], actual: Floats, exog: Floats) -> Floats:
    """By step and series: what came, three forecasts of it, its log density and its rank.

    The forecasts are the posterior mean's, the unrestricted VAR's and the random walk's. Given the
    parameters the future is normal, so its density is a mean of normal ones over the draws.
    """
    from scipy.special import logsumexp, ndtr

    data = found.data
    points = project(data, np.array([found.coef, data.least_squares()]), exog)
    variances = np.square(responses(data, *draws, len(actual) - 1)).sum(axis=3).cumsum(axis=1)
    z = (actual - project(data, draws[0], exog)) / np.sqrt(variances)
    density = logsumexp(-(z**2 + np.log(2 * np.pi * variances)) / 2, axis=0) - np.log(len(z))
    last = np.broadcast_to(data.values[-1], actual.shape)
    return np.stack([actual, *points, last, density, ndtr(z).mean(axis=0)], axis=-1)
