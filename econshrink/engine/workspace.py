"""One resample of a design, seen through row counts.

Nothing is copied up front. Rough passes over the shared columns screen them, and decide nothing. A
column that matters is *read*, in double precision: cut to the rows in use, scaled by the root of
their counts, cleared of the unpenalized columns and given length one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from econshrink.arrays import AnyFloats, Floats, Ints, Records, aligned

from .jit import each, helper, inlined, numbered, sqrt, summed
from .vectors import (
    dot,
    fill,
    list_positive,
    orthonormalize,
    products,
    project_out,
    rescale,
    sort_down,
)

NEGLIGIBLE = 1e-11  # share of its variance below which a column is constant, or another's copy
VANISHED = 1e-18  # share of its full-sample variance below which it is constant in a resample
CANCELS = 0.9  # past this share explained by the basis, subtraction loses digits: read the column
IN_ONE_CLUSTER = 0.85  # of a column's variation; a dummy among G equal clusters has 1 - 1 / G
_PROBE_GAP = 6.0 * sqrt(NEGLIGIBLE)  # ten standard deviations of two copies' gap on a random probe
FIRST_MOMENT = 4  # View.moments has fingerprints in rows 0 and 1, and a sum of squares in row 2
# Any large odd multipliers would do. As int64, their products wrap in plain Python too.
_HASH_FIRST, _HASH_SECOND = np.int64(6364136223846793005), np.int64(1442695040888963407)

_SIZE = np.dtype(
    [(name, np.int64) for name in ("rows", "width", "rank", "clusters", "loaded", "in_gram")]
    + [("copies", np.int64), ("count", np.float64)]
)


class Data(NamedTuple):
    """What all resamples share. Columns and basis are already times the root of the weights."""

    columns: Floats  # a padded row for each variable, or none
    float32_columns: AnyFloats  # the same in single precision, or none
    starts: Ints  # or else, where each variable begins among these entries
    indices: NDArray[np.uint32]
    entries: Floats
    basis: Floats  # the unpenalized columns still to be projected out
    weights: Floats
    fourth: Floats  # each column's 4-norm
    groups: Ints  # no rows; sorted cluster codes; or those, a second way and the intersection
    periods: Ints  # each row's, for Newey-West; none if each row follows the last
    lags: int


class View(NamedTuple):
    """Workspace for one resample at a time."""

    size: Records
    # The rows in use:
    rows: NDArray[np.uint32]  # unsigned, so that numba does not test for negative indices
    starts: Ints  # where each cluster begins among the rows in use
    place: Ints  # for sparse columns: each row's place among those in use, or -1
    cluster: Ints  # and its cluster's
    # By row in use:
    root: Floats  # sqrt(count / total weight)
    lift: Floats  # sqrt(total count / count): a squared score counts each copy once
    basis: Floats  # orthonormal
    targets: Floats
    spare: Floats
    vectors: AnyFloats  # full length, to multiply the shared columns
    # By column:
    moments: Floats  # their products with the basis, then with the targets, from FIRST_MOMENT on
    scale: Floats  # standard deviation, exact once a column is read; 0 if constant
    offset: Floats  # length of the part that the basis explains, over scale
    twin: Ints  # equal for copies of one column
    # The working set:
    slot: Ints  # a column's place in the block, or -1
    members: Ints  # the inverse
    block: Floats
    parts: Floats  # of each sparse member, on the basis
    gram: Floats
    # Scratch:
    keys: Floats
    picks: Ints
    by_period: Floats


def new_view(data: Data, equations: int, capacity: int, copies: bool) -> View:
    """Allocate a view whose working set may hold `capacity` columns, as `copies` or in place."""
    m, n, k = len(data.fourth), len(data.weights), len(data.basis)
    passes = max(FIRST_MOMENT + k + equations, 2 * equations + 2)
    vectors = 4 + k + equations
    room = aligned(vectors + (capacity + 1 if copies else 2), n)
    floats, ints = np.empty((passes + 3, m + k)), np.empty((4, m + k + 1), np.int64)
    places = np.empty((2, n if len(data.starts) else 0), np.int64)
    size = np.zeros(1, _SIZE)
    size["copies"] = copies
    starts = np.empty(n + 1 if len(data.groups) else 0, np.int64)
    in_use = np.empty(n + 1, np.uint32), starts, places[0], places[1]
    by_row = room[0], room[1], room[4 : 4 + k], room[4 + k : vectors], room[2:4]
    by_column = floats[3:], floats[0], floats[1], ints[0]
    parts, gram = np.empty((capacity + 1, k)), aligned(capacity, capacity)
    working_set = ints[1], ints[2], room[vectors:], parts, gram
    by_period = np.empty(data.periods[-1] + 1 if len(data.periods) else 0)
    full_length, scratch = aligned(passes, n, np.float32), (floats[2], ints[3], by_period)
    return View(size, *in_use, *by_row, full_length, *by_column, *working_set, *scratch)


@helper
def open_view(data: Data, view: View, counts: Floats, targets: Ints, usable: Floats) -> None:
    """Point the view at a resample. Columns with `usable` of zero are treated as constant."""
    size = view.size[0]
    _count_rows(data, view, counts)
    width, m = size["width"], len(data.fourth)
    for q in range(len(data.basis)):
        _gather(view, data.basis[q], view.basis[q])
    rank = size["rank"] = orthonormalize(view.basis, width, view.picks)

    for v in range(len(view.vectors)):
        fill(view.vectors[v], 0.0)
    for v in range(2):
        probe = view.block[v, :width]
        for i in numbered(width):  # a multiplicative hash, as good as random here
            mixed = (2 * i + v + 1) * _HASH_FIRST
            probe[i] = (mixed ^ (mixed >> 29)) * _HASH_SECOND * 2.0**-63
        fill(probe[size["rows"] :], 0.0)
        project_out(probe, view.basis, rank)
        scatter(view, probe, view.vectors[v])
    scatter(view, view.root, view.vectors[2])
    for q in range(rank):
        scatter(view, view.basis[q], view.vectors[FIRST_MOMENT + q])
    for e in range(len(targets)):
        _gather_column(data, view, targets[e], view.targets[e])
        project_out(view.targets[e, :width], view.basis, rank)
        scatter(view, view.targets[e], view.vectors[FIRST_MOMENT + rank + e])

    count = 0
    for j in range(m):
        view.scale[j], view.twin[j], view.slot[j] = 0.0, j, -1
        view.picks[count] = j
        count += usable[j] > 0.0
    vectors = view.vectors[: FIRST_MOMENT + rank + len(targets)]
    multiply(data, view.picks[:count], vectors, FIRST_MOMENT, view.moments)
    for j in view.picks[:count]:
        explained, square = 0.0, view.moments[2, j]
        for q in range(rank):
            explained += view.moments[FIRST_MOMENT + q, j] ** 2
        if explained < CANCELS * square:
            view.scale[j] = sqrt(square - explained)
        else:  # single precision cannot tell what is left
            x = view.spare[0, :width]
            read_column(data, view, j, x)
            for v in range(2):
                view.moments[v, j] = dot(x, view.block[v]) * view.scale[j]
            if view.scale[j] ** 2 <= VANISHED:
                view.scale[j] = 0.0
        view.offset[j] = sqrt(explained) / view.scale[j]
    _find_twins(data, view)


@inlined
def _count_rows(data: Data, view: View, counts: Floats) -> None:
    size, rows, root, lift = view.size[0], view.rows, view.root, view.lift
    used = list_positive(counts, rows)
    total, weight = 0.0, dot(counts, data.weights)
    for i in each(used):
        root[i] = counts[rows[i]]
    for i in each(used):
        total += summed(root[i])
        root[i] = sqrt(root[i] / weight)
    for i in each(used):
        lift[i] = sqrt(total / weight) / root[i]
    width = (used + 7) // 8 * 8  # whole cache lines
    fill(view.root[used:width], 0.0)
    fill(view.lift[used:width], 0.0)
    clusters = 0
    if len(data.groups):
        codes = data.groups[0]
        for i in range(used):
            view.starts[clusters] = i
            clusters += i == 0 or codes[view.rows[i]] != codes[view.rows[i - 1]]
        view.starts[clusters] = used
    if len(view.place):
        for i in range(len(counts)):
            view.place[i] = -1
        for i in range(used):
            view.place[rows[i]] = i
        for g in range(clusters):
            for i in range(view.starts[g], view.starts[g + 1]):
                view.cluster[rows[i]] = g
    size["rows"], size["width"], size["count"] = used, width, total
    size["clusters"], size["loaded"], size["in_gram"] = clusters, 0, 0


@inlined
def _find_twins(data: Data, view: View) -> None:
    """Copies have the same products with random probes; compare neighbours in the order of one."""
    size, count = view.size[0], 0
    for j in range(len(data.fourth)):
        if view.scale[j] > 0.0:
            view.keys[count], view.picks[count] = abs(view.moments[0, j]) / view.scale[j], j
            count += 1
    sort_down(view.keys[:count], view.picks)
    x, y = view.spare[0, : size["width"]], view.spare[1, : size["width"]]
    for a in range(count):
        j, ready = view.picks[a], False
        for b in range(a + 1, count):
            if view.twin[j] != j or view.keys[a] - view.keys[b] > _PROBE_GAP:
                break
            other = view.picks[b]
            second_key = abs(view.moments[1, j]) / view.scale[j]
            if abs(second_key - abs(view.moments[1, other]) / view.scale[other]) > _PROBE_GAP:
                continue
            if not ready:
                read_column(data, view, j, x)
                ready = True
            read_column(data, view, view.picks[b], y)
            if dot(x, y) ** 2 > (1.0 - NEGLIGIBLE) * dot(x, x) * dot(y, y):
                view.twin[view.picks[b]] = j


@helper
def _gather(view: View, column: Floats, out: Floats) -> None:
    used, rows, root = view.size[0]["rows"], view.rows, view.root
    if used == len(rows) - 1:
        for i in each(used):
            out[i] = column[i] * root[i]
    else:
        for i in each(used):
            out[i] = column[rows[i]] * root[i]
    fill(out[used : view.size[0]["width"]], 0.0)


@helper
def _gather_column(data: Data, view: View, j: int, out: Floats) -> None:
    if not len(data.starts):
        _gather(view, data.columns[j], out)
        return
    fill(out[: view.size[0]["width"]], 0.0)
    for e in range(data.starts[j], data.starts[j + 1]):
        i = view.place[data.indices[e]]
        if i >= 0:
            out[i] = data.entries[e] * view.root[i]


@helper
def multiply(data: Data, picks: Ints, vectors: AnyFloats, fused: int, out: Floats) -> None:
    """Do as `products` does with the shared columns, in the cheapest form at hand."""
    width = vectors.shape[1]
    if len(data.float32_columns):
        products(data.float32_columns, picks, vectors, width, fused, out)
    elif len(data.columns):
        products(data.columns, picks, vectors, width, fused, out)
    else:
        indices, entries = data.indices, data.entries
        for v in range(len(vectors)):
            vector, square = vectors[v], v < fused and v % 4 > 1
            for j in picks:
                total = 0.0
                for e in range(data.starts[j], data.starts[j + 1]):
                    total += vector[indices[e]] * entries[e] * (entries[e] if square else 1.0)
                out[v, j] = total


@helper
def scatter(view: View, x: Floats, out: AnyFloats) -> None:
    """Spread x to full length, so that out . column equals x . (the loaded, unscaled column)."""
    rows, root = view.rows, view.root
    for i in each(view.size[0]["rows"]):
        out[rows[i]] = x[i] * root[i]


@helper
def read_column(data: Data, view: View, j: int, out: Floats) -> None:
    """Write column j as the resample sees it."""
    size = view.size[0]
    _gather_column(data, view, j, out)
    x = out[: size["width"]]
    project_out(x, view.basis, size["rank"])
    view.scale[j] = sqrt(dot(x, x))
    rescale(x, 1.0 / view.scale[j])
