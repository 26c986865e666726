"""The variance of a column's score, for each way that rows may depend on each other."""

from math import inf

from .jit import Floats, helper
from .vectors import dot, fill
from .view import Data, View


@helper
def score_variance(data: Data, view: View, x: Floats, noise: Floats, dependent: bool) -> float:
    """Return a squared loading, given a loaded column and residuals times `view.lift`."""
    if dependent and len(data.groups):
        first = cluster_squares(view, x, noise, False, inf)
        if len(data.groups) == 1:
            return first
        second = both = 0.0
        sums = view.spare[1]
        for way in range(1, 3):
            fill(sums, 0.0)
            for i in range(view.size[0]["rows"]):
                sums[data.groups[way, view.rows[i]]] += x[i] * noise[i]
            second, both = both, dot(sums, sums)
        return max(first + second - both, first, second)  # the usual sum alone can be negative
    if dependent:
        score, total = view.spare[1, : len(x)], 0.0
        for i in range(len(x)):
            score[i] = x[i] * noise[i]
        for lag in range(min(data.lags + 1, len(x))):
            bartlett = 2.0 * (1.0 - lag / (data.lags + 1.0)) if lag else 1.0
            total += bartlett * dot(score[lag:], score)
        return total
    total = 0.0
    for i in range(len(x)):
        total += (x[i] * noise[i]) ** 2
    return total


@helper
def cluster_squares(view: View, x: Floats, noise: Floats, shared: bool, enough: float) -> float:
    """Add up squared cluster scores until they reach `enough`. x may be a shared column."""
    total = 0.0
    for g in range(view.size[0]["clusters"]):
        low, high = view.starts[g], view.starts[g + 1]
        if shared:  # a cluster's rows are adjacent, and have one count
            score = view.root[low] * dot(noise[low:high], x[view.rows[low] :])
        else:
            score = dot(noise[low:high], x[low:])
        total += score * score
        if total >= enough:
            break
    return total
