"""A view's working set: the columns that are loaded, their Gram matrix, and residuals on them.

A dense column is loaded into a row of the block. A sparse one stays where it is, and only its
parts on the basis are kept.
"""

from math import sqrt

from .jit import Floats, helper
from .vectors import add, assign, dot, fill, products, project_out
from .view import CANCELS, Data, View, read


@helper
def fetch(data: Data, view: View, j: int) -> int:
    """Return the slot that holds column j: its own, or else the first free one, for `admit`."""
    slot: int = view.slot[j]
    if slot >= 0:
        return slot
    slot = int(view.size[0]["loaded"])
    view.members[slot] = j
    if not len(data.starts):
        read(data, view, j, view.block[slot])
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
def along(data: Data, view: View, slot: int, vector: Floats) -> float:
    """A loaded column's product with a vector that is clear of the basis."""
    if not len(data.starts):
        return dot(vector[: view.size[0]["width"]], view.block[slot])
    j, total = view.members[slot], 0.0
    for e in range(data.starts[j], data.starts[j + 1]):
        i = view.place[data.indices[e]]
        total += data.entries[e] * view.root[i] * vector[i] if i >= 0 else 0.0
    return float(total / view.scale[j])


@helper
def push(data: Data, view: View, slot: int, factor: float, out: Floats) -> None:
    """Add a multiple of a loaded column; if that is sparse, with its part on the basis left in."""
    if not len(data.starts):
        add(out[: view.size[0]["width"]], factor, view.block[slot])
        return
    j = view.members[slot]
    for e in range(data.starts[j], data.starts[j + 1]):
        i = view.place[data.indices[e]]
        if i >= 0:
            out[i] += factor / view.scale[j] * data.entries[e] * view.root[i]


@helper
def extend_gram(data: Data, view: View) -> None:
    """Bring the Gram matrix up to date with the working set."""
    size, block, gram = view.size[0], view.block, view.gram
    old, new = size["crossed"], size["loaded"]
    if new == old:
        return
    if len(data.starts):
        spread = block[0, : size["width"]]
        fill(spread, 0.0)
        for s in range(old, new):
            j, parts = view.members[s], view.parts[s, : size["rank"]]
            push(data, view, s, 1.0, spread)
            for t in range(s + 1):
                explained = dot(parts, view.parts[t]) / view.scale[j] / view.scale[view.members[t]]
                gram[s, t] = along(data, view, t, spread) - explained
            for e in range(data.starts[j], data.starts[j + 1]):
                spread[max(view.place[data.indices[e]], 0)] = 0.0
    else:
        for s in range(new):
            view.picks[s] = s
        products(block, view.picks[:new], block[old:new], size["width"], None, old, gram[old:])
    for s in range(old, new):
        for t in range(s):
            gram[t, s] = gram[s, t]
    size["crossed"] = new


@helper
def residual(data: Data, view: View, e: int, coef: Floats, out: Floats) -> None:
    """Write target e less the working set times coef."""
    width = view.size[0]["width"]
    if len(data.starts):
        assign(out[:width], 1.0, view.targets[e])
        for s in range(len(coef)):
            if coef[s] != 0.0:
                push(data, view, s, -coef[s], out)
        project_out(out[:width], view.basis, view.size[0]["rank"])
        return
    for low in range(0, width, 2048):
        part = out[low : min(low + 2048, width)]
        assign(part, 1.0, view.targets[e, low:])
        for s in range(len(coef)):
            if coef[s] != 0.0:
                add(part, -coef[s], view.block[s, low:])
