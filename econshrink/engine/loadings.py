"""The variance of a column's score, for each way that rows may depend on each other."""

from econshrink.arrays import Floats

from .equations import Equations
from .jit import each, helper, numbered, summed
from .vectors import add_at, dot, fill, span_dot
from .workspace import Data, View


@helper
def score_variance(data: Data, view: View, x: Floats, noise: Floats, dependent: bool) -> float:
    """Return a squared loading, given a loaded column and residuals times `view.lift`."""
    if dependent and len(data.groups):
        first, starts = 0.0, view.starts
        for g in numbered(view.size[0]["clusters"]):
            first += summed(span_dot(x, noise, starts[g], starts[g + 1], 0) ** 2)
        if len(data.groups) == 1:
            return first
        second = both = 0.0
        sums = view.spare[1]
        for way in range(1, 3):
            fill(sums, 0.0)
            for i in each(view.size[0]["rows"]):
                add_at(sums, data.groups[way, view.rows[i]], x[i] * noise[i])
            second, both = both, dot(sums, sums)
        return max(first + second - both, first, second)  # the usual sum alone can be negative
    if dependent:
        score, total = view.spare[1, : len(x)], 0.0
        for i in each(len(x)):
            score[i] = x[i] * noise[i]
        if len(data.periods):
            fill(view.by_period, 0.0)
            for i in each(view.size[0]["rows"]):
                add_at(view.by_period, data.periods[view.rows[i]], score[i])
            score = view.by_period
        for lag in range(min(data.lags + 1, len(score))):
            bartlett = 2.0 * (1.0 - lag / (data.lags + 1.0)) if lag else 1.0
            total += bartlett * dot(score[lag:], score)
        return total
    total = 0.0
    for i in each(len(x)):
        total += summed((x[i] * noise[i]) ** 2)
    return total


@helper
def sparse_variance(
    data: Data, view: View, eq: Equations, e: int, slot: int, clustered: bool
) -> float:
    """The same for a sparse column: its basis part's, corrected where it has entries."""
    j, noise, parts = view.members[slot], eq.noise[e], view.parts[slot, : view.size[0]["rank"]]
    total, entry, end = 0.0, data.starts[j], data.starts[j + 1]
    for q in range(len(parts)):
        total += parts[q] * dot(parts, eq.basis_meat[e, q])
    while entry < end:
        first = view.place[data.indices[entry]]
        if first < 0:
            entry += 1
            continue
        own, shared, stop = 0.0, 0.0, first + 1
        if clustered:
            g = view.cluster[data.indices[entry]]
            shared, stop = dot(parts, eq.basis_scores[e, g]), view.starts[g + 1]
        else:
            for q in range(len(parts)):
                shared += parts[q] * view.basis[q, first] * noise[first]
        while entry < end and first <= view.place[data.indices[entry]] < stop:
            i = view.place[data.indices[entry]]
            own += data.entries[entry] * view.root[i] * noise[i]
            entry += 1
        total += own * (own - 2.0 * shared)
    return float(total / view.scale[j] ** 2)
