"""The search for stretches of neighbouring columns that the fused lasso should move together."""

from math import inf

from econshrink.arrays import Floats, Ints

from .jit import kernel


@kernel()
def best_intervals(net: Floats, ends: Floats, gains: Floats, starts: Ints) -> None:
    """For each row of net and each last column, the best interval's sum and its first column.

    An end before column j costs ends[j]. This is Kadane's recursion, since running sums would drown
    a small column.
    """
    for i in range(len(net)):
        score, start, p = -inf, 0, net.shape[1]
        for j in range(p):
            fresh = -ends[j]
            if score <= fresh:
                score, start = fresh, j
            score += net[i, j]
            gains[j, i], starts[j, i] = score - ends[j + 1], start
