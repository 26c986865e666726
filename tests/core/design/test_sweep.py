"""Absorbing fixed effects, by each route, against least squares on dummies."""

import numpy as np
import pytest

from econshrink.core.design.conjugate import Conjugate
from econshrink.core.design.dependence import recode
from econshrink.core.design.effects import Effects
from econshrink.core.design.sweep import Sweep


def check(codes, weights, rng):
    effects = Effects(codes=np.array([recode(way) for way in codes]), drop_singletons=False)
    dummies = np.hstack([np.eye(way.max() + 1)[way] for way in effects.codes])
    given, root = rng.standard_normal((3, len(weights))), np.sqrt(weights)
    coef = np.linalg.lstsq(dummies * root[:, None], (given * root).T)[0]
    left = given.copy()
    estimates = effects.absorb(left, weights)
    np.testing.assert_allclose(left * root, (given - (dummies @ coef).T) * root, atol=1e-8)
    np.testing.assert_allclose(left + estimates @ dummies.T, given, atol=1e-8)
    return Sweep.of(effects.codes, effects.levels, weights) is not None


@pytest.mark.parametrize("seed", range(24))
def test_any_small_effects_nested_crossed_or_apart(seed):
    rng = np.random.default_rng(seed)
    unit, year = rng.integers(60, size=400), rng.integers(8, size=400)
    others = [year, unit // 10, unit % 2 * 8 + year, rng.integers(3, size=400), 0 * unit]
    codes = [unit, *(others[k] for k in rng.permutation(5)[: seed % 4])]
    assert check(rng.permutation(codes), rng.lognormal(0, seed % 3, 400), rng)


def test_two_parts_that_one_light_row_links_are_left_to_the_solver():
    rng = np.random.default_rng(0)
    unit = np.arange(400) // 10
    year, weights = np.arange(400) % 5 + 5 * (unit >= 20), np.ones(400)
    year[0], weights[0] = 9, 1e-4
    assert not check([unit, year], weights, rng)


@pytest.mark.parametrize("ways", [2, 3, 4, 5])
def test_several_large_effects(ways):
    rng = np.random.default_rng(ways)
    codes = [rng.integers(levels, size=3000) for levels in (300, 280, 40, 9, 5)[:ways]]
    assert not check(codes, rng.lognormal(0, 1.5, 3000), rng)


def test_a_long_chain_of_levels_is_left_to_the_preconditioned_solver():
    rng, rows = np.random.default_rng(0), np.arange(1600)
    codes, weights = np.array([rows // 4, (rows + 2) // 4]), np.ones(1600)
    levels, given = codes.max(axis=1) + 1, rng.standard_normal((1, 1600))
    assert not Conjugate(codes, levels, weights, 1e-11).absorb(given, np.empty((1, levels.sum())))
    assert not check(codes, weights, rng)
