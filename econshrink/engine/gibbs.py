"""A collapsed Gibbs sampler over subsets of columns.

The state holds every column's regression on the current subset, so the odds of a flip cost O(1),
and only a flip that is taken costs O(pk). After each sweep, one member may be exchanged for any
other column, which lets the chain pass between near copies.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from econshrink.arrays import Floats, Ints

from .jit import exp, helper, kernel, log
from .reference import by_reference
from .subsets import SINGULAR, Posterior, gram_entry, unexplained
from .vectors import add, assign, fill

CHANCE, MEAN, SQUARE, COUNT = range(4)  # rows of the totals
_PIVOT, _MOMENT, _ROW, _SCORE = range(4)
_DOUBTFUL = 1e-5  # a pivot below this may be rounding error
_NO_CHANCE = 40.0  # in logs; this far below the best, a term is lost in a sum with it


class Chain(NamedTuple):
    """Rows of length p + 1 end with the outcome."""

    size: Ints  # the members now, and the most so far
    members: Ints
    slot: Ints  # each column's place among them, or -1
    on_members: Floats  # each column's coefficients
    inverse: Floats
    rows: Floats  # each column's residual variance and covariance with the outcome; scratch


def new_chain(post: Posterior, members: Ints) -> Chain:
    """A chain that will start from these members."""
    width, room = len(post.gram) + len(post.columns), len(post.by_size) - 1
    padded, slot = np.zeros(room + 1, np.int64), np.empty(width, np.int64)
    padded[: len(members)] = members
    on_members, inverse = np.empty((room, width)), np.empty((room, room))
    return Chain(np.full(2, len(members)), padded, slot, on_members, inverse, np.empty((4, width)))


@kernel()
def run_sweeps(post: Posterior, chain: Chain, uniforms: Floats, totals: Floats, kept: Ints) -> None:
    """Make a sweep for each row of p + 2 uniforms. Rows of `kept` get evenly spaced subsets.

    Totals add each column's chance, mean and mean square given the others, and its indicator.
    """
    post, chain = by_reference(post), by_reference(chain)
    pivots, moments, y = chain.rows[_PIVOT], chain.rows[_MOMENT], len(chain.slot) - 1
    old, chain.size[0] = chain.size[0], 0
    for j in range(y + 1):  # rebuilt at each call, so that rounding errors cannot pile up
        pivots[j], moments[j], chain.slot[j] = 1.0 + post.ridge, gram_entry(post, y, j), -1
    for i in range(old):
        if pivots[chain.members[i]] > SINGULAR / 2.0:
            _add(post, chain, chain.members[i])
    by_size, shrink, slot, done = post.by_size, post.shrink, chain.slot, 0
    for sweep in range(len(uniforms)):
        uniform = uniforms[sweep]
        for j in range(y):
            i, k, without = slot[j], chain.size[0], moments[y]
            if i >= 0:
                pivot, coef, k = 1.0 / chain.inverse[i, i], chain.on_members[i, y], k - 1
                without += coef * coef * pivot
            elif k == len(by_size) - 1 or (pivots[j] < _DOUBTFUL and _spanned(post, chain, j)):
                continue
            else:
                pivot, coef = pivots[j], moments[j] / pivots[j]
            left = unexplained(post, without - coef * coef * pivot)
            misfit = post.df / 2.0 * log(left / unexplained(post, without))
            against = by_size[k] - by_size[k + 1] + misfit
            against += log(pivot) / 2.0 if post.ridge > 0.0 else 0.0
            chance = 1.0 / (1.0 + exp(against))
            variance = shrink * left / ((post.df - 2.0) * pivot)
            totals[CHANCE, j] += chance
            totals[MEAN, j] += chance * shrink * coef
            totals[SQUARE, j] += chance * ((shrink * coef) ** 2 + variance)
            if uniform[j] < chance:
                totals[COUNT, j] += 1.0
                if i < 0:
                    _add(post, chain, j)
            elif i >= 0:
                _remove(chain, i)
        if chain.size[0]:
            _exchange(post, chain, int(uniform[y] * chain.size[0]), uniform[y + 1])
        while done * len(uniforms) < (sweep + 1) * len(kept):
            kept[done, 0] = chain.size[0]
            for i in range(chain.size[0]):
                kept[done, i + 1] = chain.members[i]
            done += 1


@helper
def _spanned(post: Posterior, chain: Chain, j: int) -> bool:
    """Renew a small pivot, in a form that the updates' rounding errors enter only squared."""
    members, on_members, pivot = chain.members, chain.on_members, 1.0 + post.ridge
    for a in range(chain.size[0]):
        total = on_members[a, j] * (1.0 + post.ridge) / 2.0 - gram_entry(post, j, members[a])
        for b in range(a):
            total += on_members[b, j] * gram_entry(post, members[a], members[b])
        pivot += 2.0 * on_members[a, j] * total
    chain.rows[_PIVOT, j] = pivot
    return pivot <= SINGULAR


@helper
def _exchange(post: Posterior, chain: Chain, i: int, uniform: float) -> None:
    """Draw member i afresh among all columns, given the other members."""
    pivots, moments, scores = chain.rows[_PIVOT], chain.rows[_MOMENT], chain.rows[_SCORE]
    row, y, slot = chain.on_members[i], len(chain.slot) - 1, chain.slot
    own, top = 1.0 / chain.inverse[i, i], -inf
    rss = moments[y] + row[y] ** 2 * own
    for j in range(y if own > _DOUBTFUL else 0):
        pivot, scores[j] = pivots[j] + row[j] ** 2 * own, -inf
        if slot[j] == i or (slot[j] < 0 and pivot > _DOUBTFUL):
            left = unexplained(post, rss - (moments[j] + row[j] * row[y] * own) ** 2 / pivot)
            scores[j] = -post.df / 2.0 * log(left) - (log(pivot) / 2.0 if post.ridge > 0.0 else 0.0)
            top = max(top, scores[j])
    if top == -inf:
        return
    total = 0.0
    for j in range(y):
        total += exp(scores[j] - top) if scores[j] > top - _NO_CHANCE else 0.0
        scores[j] = total
    for j in range(y):
        if scores[j] > uniform * total:
            if slot[j] != i:
                _remove(chain, i)
                _add(post, chain, j)
            return


@helper
def _add(post: Posterior, chain: Chain, j: int) -> None:
    pivots, moments, row = chain.rows[_PIVOT], chain.rows[_MOMENT], chain.rows[_ROW]
    k, on_members, inverse, y = chain.size[0], chain.on_members, chain.inverse, len(row) - 1
    new = on_members[k]
    for column in range(y + 1):
        new[column] = gram_entry(post, j, column)
    new[j] += post.ridge
    assign(row, 1.0, new)
    for i in range(k):
        add(row, -new[chain.members[i]], on_members[i])
    pivot = row[j] = pivots[j]
    assign(new, 1.0 / pivot, row)
    for i in range(k):
        inverse[k, i] = inverse[i, k] = -on_members[i, j] / pivot
    inverse[k, k] = 1.0 / pivot
    for i in range(k):
        add(inverse[i, :k], -on_members[i, j], inverse[k])
        add(on_members[i], -on_members[i, j], new)
    add(moments, -row[y], new)
    for column in range(y):
        pivots[column] -= row[column] * new[column]
    chain.members[k], chain.slot[j] = j, k
    chain.size[0], chain.size[1] = k + 1, max(k + 1, chain.size[1])


@helper
def _remove(chain: Chain, at: int) -> None:
    pivots, moments, members = chain.rows[_PIVOT], chain.rows[_MOMENT], chain.members
    last, on_members, inverse = chain.size[0] - 1, chain.on_members, chain.inverse
    row, pivot = on_members[at], 1.0 / inverse[at, at]
    add(moments, row[len(row) - 1] * pivot, row)
    for column in range(len(row)):
        pivots[column] += row[column] ** 2 * pivot
    for i in range(last + 1):
        if i != at:
            ratio = -inverse[i, at] * pivot
            add(on_members[i], ratio, row)
            add(inverse[i, : last + 1], ratio, inverse[at])
    assign(row, 1.0, on_members[last])
    assign(inverse[at, : last + 1], 1.0, inverse[last])
    for i in range(last):
        inverse[i, at] = inverse[i, last]
    fill(on_members[last], 0.0)
    chain.slot[members[last]], gone = at, members[at]
    members[at], chain.slot[gone], chain.size[0] = members[last], -1, last
