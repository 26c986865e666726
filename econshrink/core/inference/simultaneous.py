"""Inference on many quantities at once, from the distribution of the largest t statistic."""

from collections.abc import Iterator

import numpy as np

from econshrink.arrays import TINY, Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.rank import ROUNDING
from econshrink.errors import check_count
from econshrink.limits import check_draws

_AT_ONCE = 2_000_000  # values drawn at a time, which bounds the memory


def _multiplier_draws(factor: Floats, df: float, reps: int, seed: int) -> Iterator[Floats]:
    """Yield absolute t statistics, a column for each draw, with correlation factor @ factor.T."""
    check_draws("reps", reps, 100)
    check_count("seed", seed, 0)
    rng, step = np.random.default_rng(seed), max(_AT_ONCE // max(*factor.shape, 1), 1)
    for low in range(0, reps, step):
        count = min(step, reps - low)
        draws = np.abs(factor @ rng.standard_normal((factor.shape[1], count)))
        yield draws / np.sqrt(rng.chisquare(df, count) / df) if df < np.inf else draws


def _root(matrix: Floats) -> Floats:
    """The symmetric root of a covariance's correlation matrix."""
    errors = np.sqrt(matrix.diagonal())
    variances, vectors = np.linalg.eigh(matrix / errors / errors[:, None])
    return np.asarray(vectors * np.sqrt(np.maximum(variances, 0)) @ vectors.T)


def critical_value(matrix: Floats, df: float, alpha: float, reps: int, seed: int) -> float:
    """The 1 - alpha quantile of the largest |t|.

    Normal multipliers on the scores give a normal vector with the scores' covariance, so that is
    drawn directly, and divided by a chi variable as a t statistic is.
    """
    largest = [each.max(axis=0) for each in _multiplier_draws(_root(matrix), df, reps, seed)]
    return float(np.quantile(np.concatenate(largest), 1 - alpha))


def romano_wolf(t: Floats, matrix: Floats, df: float, reps: int, seed: int) -> Floats:
    """Step-down p-values (Romano and Wolf, 2016)."""
    order, exceeded = np.argsort(np.abs(t)), np.zeros(len(t))
    for draws in _multiplier_draws(_root(matrix), df, reps, seed):
        exceeded += (np.maximum.accumulate(draws[order]) >= np.abs(t[order, None])).sum(axis=1)
    adjusted = np.empty(len(t))
    adjusted[order] = np.maximum.accumulate((exceeded[::-1] + 1) / (reps + 1))[::-1]
    return adjusted


def sup_score(design: Design, columns: Ints, reps: int, seed: int) -> tuple[Floats, Floats]:
    """Each column's t statistic for its score with the outcome, and draws of the largest."""
    scores = design.values[columns] * design.values[0]
    factor = design.dependence.factor(scores)
    length = np.maximum(np.linalg.norm(factor, axis=1), TINY)
    factor = factor / length[:, None]
    if factor.shape[1] > len(factor):
        factor = _root(factor @ factor.T + ROUNDING * np.eye(len(factor)))
    largest = [each.max(axis=0) for each in _multiplier_draws(factor, np.inf, reps, seed)]
    return scores.sum(axis=1) / length, np.concatenate(largest)
