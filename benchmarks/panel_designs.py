"""Simulated panels with a known truth: counts and choices with effects, and staggered adoption."""

from functools import partial

import numpy as np
from scipy.special import expit

from .gauntlet import Case

DECAYING, FAINT = 1 / np.arange(1, 61) ** 2, np.r_[np.full(20, 0.2), np.zeros(40)]


def persistent(rng, units, periods, columns, rho=0.6):
    """Series of variance one, with a row for each unit and period."""
    values = rng.standard_normal((units, periods, columns))
    for t in range(1, periods):
        values[:, t] = rho * values[:, t - 1] + (1 - rho**2) ** 0.5 * values[:, t]
    return values.reshape(units * periods, columns)


def _firms(rng, units, periods, shape):
    """A treatment, controls, an index without the treatment, and the roles."""
    unit, year = np.divmod(np.arange(units * periods), periods)
    level, series = rng.standard_normal(units)[unit], persistent(rng, units, periods, 61)
    X = series[:, 1:] + 0.5 * level[:, None]
    confounder = series[:, 1:] @ shape
    d = 0.7 * confounder + 0.5 * level + 0.1 * year + series[:, 0]
    roles = {"absorb": np.c_[unit, year], "cluster": unit}
    return d, X, 0.4 * confounder + 0.7 * level + 0.3 * np.sin(year), roles


def counts(rng, units=200, periods=8, shape=DECAYING, mean=0.0, binary=False):
    """Overdispersed counts with persistent shocks, and a fifth of them set to zero."""
    d, X, index, roles = _firms(rng, units, periods, shape)
    d = 1.0 * (d > 1) if binary else d
    shocks = 0.5 * persistent(rng, units, periods, 1)[:, 0]
    rate = np.exp(mean + 0.3 * d + index + shocks) * rng.gamma(3, 1 / 3, len(d))
    y = rng.poisson(rate) * (rng.random(len(d)) > 0.2)
    return Case(y, d, X, 0.3, roles | {"family": "poisson"})


def choices(rng, units=300, periods=8):
    d, X, index, roles = _firms(rng, units, periods, DECAYING)
    y = 1.0 * (rng.random(len(d)) < expit(0.7 * d + index - 0.5))
    return Case(y, d, X, 0.7, roles | {"family": "binomial"})


def gravity(rng, countries=30, periods=6):
    """Three-way gravity. Agreements follow what else draws a pair together. Many flows are 0."""
    first, second = np.nonzero(~np.eye(countries, dtype=bool))
    pair, year = np.divmod(np.arange(len(first) * periods), periods)
    exporter, importer = first[pair] * periods + year, second[pair] * periods + year
    size = rng.standard_normal((countries, 1)) + 0.3 * rng.standard_normal((2, countries, periods))
    series, close = persistent(rng, len(first), periods, 62), rng.standard_normal(len(first))[pair]
    confounder = series[:, 2:] @ DECAYING
    d = 1.0 * (confounder + series[:, 0] + 0.5 * close + 0.3 * year > 1.5)
    index = size[0].ravel()[exporter] + size[1].ravel()[importer] + close + 0.3 * confounder
    flows = np.exp(0.3 * d + 0.7 * index + 0.4 * series[:, 1]) * (rng.random(len(d)) > 0.3)
    roles = {"absorb": np.c_[exporter, importer, pair], "cluster": pair, "family": "poisson"}
    return Case(flows, d, series[:, 2:], 0.3, roles)


LIKELIHOODS = {
    "Poisson, 200 firms": counts,
    "Poisson, faint confounders": partial(counts, shape=FAINT),
    "Poisson, rare events": partial(counts, mean=-2.0, binary=True),
    "Poisson, 40 states": partial(counts, units=40, periods=15, mean=2.0),
    "Poisson, three-way gravity": gravity,
    "logit, 8 periods": choices,
    "logit, 5 periods": partial(choices, units=500, periods=5),
}


def effect_after(exposure):
    """It grows with the periods since adoption."""
    return np.where(exposure >= 0, 0.5 + 0.25 * exposure, 0.0)


def adoption(
    rng,
    groups=500,
    largest=1,
    periods=8,
    dates=(2, 4, 6),
    share=0.5,
    shape=DECAYING,
    moving=False,
    missing=0.0,
    counted=False,
):
    """Groups of units adopt, and sooner, for reasons that also bend their trend.

    Half of the controls belong to the group. `moving` ones change over time, and have weights.
    The truth is the mean effect on the treated rows.
    """
    group = np.repeat(np.arange(groups), np.ceil(largest ** rng.random(groups)).astype(int))
    count, common = len(group), rng.standard_normal((groups, 60))
    X = np.where(np.arange(60) % 2, rng.standard_normal((count, 60)), common[group])
    confounder = X @ shape
    urge = np.bincount(group, confounder) / np.bincount(group) + rng.logistic(size=groups)
    rank = np.argsort(np.argsort(-urge)) / groups / share
    first = np.append(dates, 10**6)[np.minimum(rank * len(dates), len(dates)).astype(int)]
    unit, year = np.divmod(np.arange(count * periods), periods)
    exposure, X = year - first[group[unit]], X[unit]
    trend = 0.25 * year * confounder[unit] + np.sin(year)
    noise = persistent(rng, count, periods, 1)[:, 0]
    if largest > 1:
        noise += 0.5 * persistent(rng, groups, periods, 1)[group[unit] * periods + year, 0]
    y = rng.standard_normal(count)[unit] + trend + effect_after(exposure) + noise
    if counted:  # the mean is as before, in rare and lumpy events
        mean = np.maximum(y - noise + 8, 0)
        y = rng.poisson(mean / 0.8 * rng.gamma(5, 0.2, len(y))) * (rng.random(len(y)) < 0.8)
    if moving:
        X = X + 0.3 * persistent(rng, count, periods, 60) * (np.arange(60) >= 2)
    weights = rng.lognormal(0, 0.5, count)[unit] if moving else np.ones(len(y))
    kept, effects = rng.random(len(y)) >= missing, effect_after(exposure)
    roles = {"unit": unit, "time": year, "cluster": group[unit], "weights": weights}
    truth = np.average(effects, weights=weights * kept * (exposure >= 0))
    return Case(
        y[kept], exposure[kept] >= 0, X[kept], truth, {k: v[kept] for k, v in roles.items()}
    )


STATES = {"groups": 50, "periods": 10, "dates": range(2, 9), "share": 0.42}
ADOPTIONS = {
    "500 units": adoption,
    "faint confounders": partial(adoption, shape=FAINT),
    "unbalanced, weighted": partial(adoption, moving=True, missing=0.15),
    "zeros, overdispersed": partial(adoption, groups=2000, counted=True),
    "50 states": partial(adoption, **STATES),
    "counties in 50 states": partial(adoption, largest=40, **STATES),
    "6 single adopters": partial(adoption, groups=60, dates=range(1, 7), share=0.1),
}
