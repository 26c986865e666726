"""The variance of a column's score, for each way that rows may depend on each other."""

from .jit import Floats, helper
from .vectors import dot, fill
from .view import Data, View


@helper
def score_variance(data: Data, view: View, x: Floats, noise: Floats, dependent: bool) -> float:
    """Return a squared loading, given a loaded column and residuals times `view.lift`."""
    if dependent and len(data.groups):
        first, starts = 0.0, view.starts
        for g in range(view.size[0]["clusters"]):
            first += dot(x[starts[g] : starts[g + 1]], noise[starts[g] :]) ** 2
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
