"""The posterior over subsets of columns under a conjugate slab: its exact sums, and draws."""

from math import inf
from typing import NamedTuple

import numpy as np

from econshrink.arrays import TINY, Floats, Ints

from .cholesky import Factor, append, backward, forward
from .jit import exp, helper, kernel, log, sqrt
from .vectors import dot, fill, rescale

SINGULAR = 1e-9  # a subset with a pivot below this counts as collinear, and has no prior mass
_RESCALE_AT = 300.0  # log mass over the reference that moves it, well before exp overflows at 709
_NO_MASS = 60.0  # log mass under the reference at which even 2^30 subsets add nothing to the sum


class Posterior(NamedTuple):
    """With A the Gram matrix plus the ridge, r the moments and R2 = r'A^-1 r on a subset of size k:

    log mass = by_size[k] - (ridge > 0) / 2 * log det A - df / 2 * log(1 - shrink * R2)
    """

    gram: Floats  # mean products of the candidates and, last, the outcome; empty if too large
    columns: Floats  # the same variables, times 1 / sqrt(n), if there is no gram
    by_size: Floats
    ridge: float
    shrink: float
    df: float


@helper
def unexplained(post: Posterior, rss: float) -> float:
    """1 - shrink * R2."""
    return max(1.0 - post.shrink + post.shrink * max(rss, 0.0), TINY)


class Sums(NamedTuple):
    """What an enumeration adds up, with masses relative to exp(reference)."""

    schur: Floats  # by depth: the Gram matrix of later columns, net of those included
    moments: Floats  # by depth: the mass times z z' + variance * A^-1, with z = (coef, -1)
    levels: Floats  # by depth: the mass times that variance, and the log determinant
    path: Ints  # by depth: the next column to try, and the subset as bits
    inclusion: Floats
    best: Floats  # the highest log masses
    best_subsets: Ints
    marks: Floats  # rising cumulative masses
    marked: Ints  # the subset that covers each


def enumerate_subsets(
    post: Posterior, forced: Ints, first: int, reference: float, marks: Floats, keep: int
) -> tuple[float, Sums]:
    """Add up the subsets that have the forced columns, and no other before `first`."""
    size = len(post.gram)
    schur, moments = np.zeros((size + 1, size, size)), np.zeros((size + 1, size, size))
    schur[0] = post.gram + post.ridge * np.diag(np.arange(size) < size - 1)
    levels, path = np.zeros((size + 1, 2)), np.zeros((size + 1, 2), np.int64)
    best, best_subsets = np.full(keep, -inf), np.zeros(keep, np.int64)
    inclusion, marked = np.zeros(size - 1), np.full(len(marks), -1)
    sums = Sums(schur, moments, levels, path, inclusion, best, best_subsets, marks, marked)
    return _enumerate(post, sums, forced, first, reference), sums


@kernel()
def _enumerate(post: Posterior, sums: Sums, forced: Ints, first: int, reference: float) -> float:
    """Walk the tree in which a child adds one later column. Returns the reference, which may rise.

    A child needs the Schur complement of the later columns only, and a parent's coefficient is
    linear in theirs, so a subtree hands up its sums. Both cost O(1) for the average subset.
    """
    schur, moments, levels, path = sums.schur, sums.moments, sums.levels, sums.path
    y, depth, entering = len(post.gram) - 1, 0, True
    reached, mark, lowest, least = 0.0, 0, 0, -inf
    while True:
        if entering and depth >= len(forced):
            left = unexplained(post, schur[depth, y, y])
            score = post.by_size[depth] - (levels[depth, 1] + post.df * log(left)) / 2.0
            if score > reference + _RESCALE_AT:
                _rescale(sums, exp(reference - score))
                reference = score
            mass = exp(score - reference) if score > reference - _NO_MASS else 0.0
            moments[depth, y, y] = mass
            levels[depth, 0] = mass * left / ((post.df - 2.0) * post.shrink)
            reached += mass
            while mark < len(sums.marks) and sums.marks[mark] < reached:
                sums.marked[mark] = path[depth, 1]
                mark += 1
            if score > least:
                sums.best[lowest], sums.best_subsets[lowest] = score, path[depth, 1]
                for i in range(len(sums.best)):
                    lowest = i if sums.best[i] < sums.best[lowest] else lowest
                least = sums.best[lowest]
        if entering and depth <= len(forced):
            path[depth, 0] = forced[depth] if depth < len(forced) else first
        j = path[depth, 0]
        if j < (forced[depth] + 1 if depth < len(forced) else y):
            path[depth, 0], pivot = j + 1, schur[depth, j, j]
            entering = pivot > SINGULAR or post.ridge > 0.0
            if entering:
                for a in range(j + 1, y + 1):
                    ratio = schur[depth, j, a] / pivot
                    for b in range(a, y + 1):
                        schur[depth + 1, a, b] = schur[depth, a, b] - ratio * schur[depth, j, b]
                        moments[depth + 1, a, b] = 0.0
                depth += 1
                levels[depth, 0] = 0.0
                levels[depth, 1] = levels[depth - 1, 1] + log(pivot) if post.ridge > 0.0 else 0.0
                path[depth, 0], path[depth, 1] = j + 1, path[depth - 1, 1] | 1 << j
            continue
        if depth == 0:
            return reference
        depth, entering = depth - 1, False
        if moments[depth + 1, y, y] > 0.0:
            j = path[depth, 0] - 1
            inverse = 1.0 / schur[depth, j, j]
            own = levels[depth + 1, 0]
            for a in range(j + 1, y + 1):
                total = 0.0
                for b in range(j + 1, a):
                    total += schur[depth, j, b] * moments[depth + 1, b, a]
                for b in range(a, y + 1):
                    total += schur[depth, j, b] * moments[depth + 1, a, b]
                    moments[depth, a, b] += moments[depth + 1, a, b]
                moments[depth, j, a] -= total * inverse
                own += total * inverse * schur[depth, j, a]
            moments[depth, j, j] += own * inverse
            levels[depth, 0] += levels[depth + 1, 0]
            sums.inclusion[j] += moments[depth + 1, y, y]


@helper
def _rescale(sums: Sums, factor: float) -> None:
    rescale(sums.inclusion, factor)
    for depth in range(len(sums.moments)):
        sums.levels[depth, 0] *= factor
        for row in sums.moments[depth]:
            rescale(row, factor)


@helper
def gram_entry(post: Posterior, a: int, b: int) -> float:
    """One entry of the Gram matrix."""
    return post.gram[a, b] if len(post.gram) else dot(post.columns[a], post.columns[b])


@kernel()
def draw_coefficients(
    post: Posterior,
    starts: Ints,
    members: Ints,
    factor: Factor,
    block: Floats,
    coef: Floats,
    variances: Floats,
) -> None:
    """Turn normals in `coef` and chi-squares in `variances` into draws of b and sigma^2 / n."""
    y, step = len(post.gram) + len(post.columns) - 1, factor.step
    for i in range(len(variances)):
        subset, out = members[starts[i] : starts[i + 1]], coef[starts[i] : starts[i + 1]]
        factor.rank[0], k = 0, len(subset)
        for a in range(k):
            for b in range(a + 1):
                block[a, b] = gram_entry(post, subset[a], subset[b])
            append(factor, block, a, post.ridge, 0.0)
        k = factor.rank[0]
        for a in range(k):
            step[a] = gram_entry(post, y, subset[factor.order[a]])
        forward(factor)
        rss = gram_entry(post, y, y) - dot(step[:k], step)
        variances[i] = unexplained(post, rss) / variances[i]
        for a in range(k):
            step[a] = post.shrink * step[a] + sqrt(post.shrink * variances[i]) * out[a]
        backward(factor)
        fill(out, 0.0)
        for a in range(k):
            out[factor.order[a]] = step[a]
