"""A view's working set: the columns that are loaded, their Gram matrix, and residuals on them.

A resample copies each dense column into a row of the block. The full sample needs no copy, since
its columns are standardized already. A sparse column stays where it is, and only its parts on the
basis are kept.
"""

from econshrink.arrays import Floats

from .jit import each, helper, sqrt, summed
from .vectors import add, assign, cross, dot, fill, project_out, rescale
from .workspace import CANCELS, Data, View, read_column

_CHUNK = 2048  # rows of a residual updated at a time, to stay in cache (tuned)


@helper
def fetch(data: Data, view: View, j: int) -> int:
    """Return the slot that holds column j: its own, or else the first free one, for `admit`."""
    slot: int = view.slot[j]
    if slot >= 0:
        return slot
    slot = int(view.size[0]["loaded"])
    view.members[slot] = j
    if view.size[0]["copies"]:
        read_column(data, view, j, view.block[slot])
        return slot
    if not len(data.starts):
        view.scale[j] = 1.0
        return slot
    parts, square = view.parts[slot, : view.size[0]["rank"]], 0.0
    fill(parts, 0.0)
    for e in range(data.starts[j], data.starts[j + 1]):
        i = view.place[data.indices[e]]
        if i >= 0:
            value = data.entries[e] * view.root[i]
            square += value * value
            for q in range(len(parts)):
                parts[q] += value * view.basis[q, i]
    if dot(parts, parts) < (1.0 + CANCELS) / 2.0 * square:  # or else the view has read it in full
        view.scale[j] = sqrt(square - dot(parts, parts))
    return slot


@helper
def admit(view: View, j: int) -> bool:
    """Keep the column just fetched in the working set; return False if that is full."""
    size = view.size[0]
    if view.slot[j] < 0:
        if size["loaded"] == len(view.gram):
            return False
        view.slot[j] = size["loaded"]
        size["loaded"] += 1
    return True


@helper
def dense_column(data: Data, view: View, slot: int) -> tuple[Floats, float]:
    """A loaded dense column, as a row and a factor."""
    width = view.size[0]["width"]
    if view.size[0]["copies"]:
        return view.block[slot, :width], 1.0
    return data.columns[view.members[slot], :width], view.root[0]


@helper
def dot_column(data: Data, view: View, slot: int, vector: Floats) -> float:
    """A loaded column's product with a vector that is clear of the basis."""
    if not len(data.starts):
        row, unit = dense_column(data, view, slot)
        return unit * dot(row, vector)
    j, total = view.members[slot], 0.0
    for e in range(data.starts[j], data.starts[j + 1]):
        i = view.place[data.indices[e]]
        total += data.entries[e] * view.root[i] * vector[i] if i >= 0 else 0.0
    return float(total / view.scale[j])


@helper
def add_column(data: Data, view: View, slot: int, factor: float, out: Floats) -> None:
    """Add a multiple of a loaded column; if that is sparse, with its part on the basis left in."""
    if not len(data.starts):
        row, unit = dense_column(data, view, slot)
        add(out[: len(row)], unit * factor, row)
        return
    j = view.members[slot]
    for e in range(data.starts[j], data.starts[j + 1]):
        i = view.place[data.indices[e]]
        if i >= 0:
            out[i] += factor / view.scale[j] * data.entries[e] * view.root[i]


@helper
def _sparse_dot(data: Data, j: int, vector: Floats) -> float:
    low, high, total = data.starts[j], data.starts[j + 1], 0.0
    indices, entries = data.indices[low:high], data.entries[low:high]
    for e in each(len(entries)):
        total += summed(entries[e] * vector[indices[e]])
    return total


@helper
def extend_gram(data: Data, view: View) -> None:
    """Bring the Gram matrix up to date with the working set."""
    size, block, gram = view.size[0], view.block, view.gram
    old, new = size["in_gram"], size["loaded"]
    if new == old:
        return
    if len(data.starts):
        spread, indices, entries = block[0], data.indices, data.entries  # by row of the full sample
        fill(spread, 0.0)
        for s in range(old, new):
            j, parts = view.members[s], view.parts[s, : size["rank"]]
            for e in range(data.starts[j], data.starts[j + 1]):
                i = view.place[indices[e]]
                spread[indices[e]] = entries[e] * view.root[i] ** 2 if i >= 0 else 0.0
            for t in range(s + 1):
                other = view.members[t]
                total = _sparse_dot(data, other, spread) - dot(parts, view.parts[t])
                gram[s, t] = gram[t, s] = total / view.scale[j] / view.scale[other]
            for e in range(data.starts[j], data.starts[j + 1]):
                spread[indices[e]] = 0.0
    else:
        copies = size["copies"] > 0
        for s in range(new):
            view.picks[s] = s if copies else view.members[s]
        cross(block if copies else data.columns, view.picks[:new], old, size["width"], gram)
        for s in range(0 if copies else new):
            rescale(gram[s, old if s < old else 0 : new], view.root[0] ** 2)
    size["in_gram"] = new


@helper
def residual(data: Data, view: View, e: int, coef: Floats, out: Floats) -> None:
    """Write target e less the working set times coef."""
    width = view.size[0]["width"]
    if len(data.starts):
        assign(out[:width], 1.0, view.targets[e])
        for s in range(len(coef)):
            if coef[s] != 0.0:
                add_column(data, view, s, -coef[s], out)
        project_out(out[:width], view.basis, view.size[0]["rank"])
        return
    for low in range(0, width, _CHUNK):
        part = out[low : min(low + _CHUNK, width)]
        assign(part, 1.0, view.targets[e, low:])
        for s in range(len(coef)):
            if coef[s] != 0.0:
                row, unit = dense_column(data, view, s)
                add(part, -unit * coef[s], row[low:])
