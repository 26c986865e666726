"""Checks the optimality conditions on all columns, reading as few of them as it safely can.

A column outside the working set is optimal at zero if its gradient is within its penalty. For
that, an upper bound on the gradient and a lower bound on the loading are enough:

- a gradient moves by no more than the residual does (Cauchy-Schwarz);
- a loading moves by no more than the product of the 4-norms of the column and of the change in
  the residual (Hoelder);
- projecting out the basis lowers a loading by no more than `leak * offset` (triangle inequality).

Columns that the bounds do not clear are read again, in one pass for all equations. Those still
in doubt are loaded and judged exactly.
"""

from math import copysign, inf

from econshrink.arrays import Floats, Records

from .equations import DEPENDENT, INDEPENDENT, RUNNING, Equations
from .jit import each, either, helper, numbered, sqrt, summed
from .loadings import score_variance, sparse_variance
from .solver import ROUNDING, TOLERANCE
from .vectors import BLUR, assign, fill, sort_down, span_dot
from .working_set import add_column, admit, dense_column, dot_column, fetch, residual
from .workspace import FIRST_MOMENT, Data, View, multiply, read_column, scatter

NEAR = 0.985  # columns this close to entering join the working set, to save passes (tuned)
_SURELY_CLEAR = 0.99  # a bound below this stands, whatever single precision did to the scale
_LEAK_MARGIN = 1.001  # on the basis's share of a loading, which is known in single precision
_HEADROOM = 1.3  # a loading's bound is taken this far past the need, as the gradient moves (tuned)
_ACTIVE_PER_CURE = 8  # one more cured violator is awaited per so many active columns (tuned)
CLEAR, VIOLATED, FULL = range(3)


@helper
def penalty_factor(data: Data, view: View, eq: Equations, e: int, j: int, slot: int) -> float:
    """Return the exact f_j of column j, held in `slot`, in equation e's current fit."""
    state, rule = eq.state[e], eq.rule[e]
    if eq.loading[e, j] < 0.0 and state["gain"] > 0.0:
        dependent, sparse = rule["loadings"] == DEPENDENT, len(data.starts) > 0
        if sparse and not rule["center"] and (not dependent or len(data.groups) == 1):
            variance = sparse_variance(data, view, eq, e, slot, dependent)
        else:
            if sparse:
                x, unit = view.block[0, : view.size[0]["width"]], 1.0
                read_column(data, view, j, x)
            else:
                x, unit = dense_column(data, view, slot)
            variance = score_variance(data, view, x, eq.noise[e], dependent)
            if rule["center"]:
                variance -= _squared_mean(view, x, eq.noise[e], dependent and len(data.groups) > 0)
            variance *= unit * unit
        eq.loading_bound[e, j] = eq.loading[e, j] = sqrt(max(variance, 0.0))
    return float(eq.weight[e, j] * max(state["least"], state["gain"] * eq.loading[e, j]))


@helper
def _squared_mean(view: View, x: Floats, noise: Floats, clustered: bool) -> float:
    """What centring the scores takes off their variance."""
    size = view.size[0]
    total, units = 0.0, 0.0 if clustered else size["count"]
    for i in each(size["rows"]):
        total += summed(x[i] * noise[i] / view.lift[i])
    for g in each(size["clusters"] if clustered else 0):
        units += summed(size["count"] / view.lift[view.starts[g]] ** 2)
    return float(size["count"] * total * total / units)


@helper
def update_residual(data: Data, view: View, eq: Equations, e: int) -> None:
    """Update equation e's residual, and widen its gradient bounds by how far that moved."""
    size = view.size[0]
    new, old = view.spare[0, : size["width"]], eq.residual[e]
    residual(data, view, e, eq.coef[e, : size["in_gram"]], new)
    moved = square = 0.0
    for i in each(len(new)):
        moved += summed((new[i] - old[i]) ** 2)
        square += summed(new[i] ** 2)
        old[i] = new[i]
    eq.state[e]["spread"] = sqrt(square)
    gradient_bound = eq.gradient_bound[e]
    for j in each(len(gradient_bound)):
        gradient_bound[j] += sqrt(moved)
    for s in range(size["in_gram"]):
        gradient_bound[view.members[s]] = abs(eq.gradient[e, s])


@helper
def renew_noise(data: Data, view: View, eq: Equations, e: int, source: Floats) -> None:
    """Base equation e's loadings on a new residual, and lower their bounds to match."""
    size, state, rule = view.size[0], eq.state[e], eq.rule[e]
    noise, lift, root, moved = eq.noise[e, : size["width"]], view.lift, view.root, 0.0
    for i in each(len(noise)):
        new = source[i] * lift[i]
        moved += summed((((new - noise[i]) * root[i]) ** 2) ** 2)
        noise[i] = new
    moved = sqrt(sqrt(moved))
    leak = 0.0
    for q in range(size["rank"]):
        x = view.basis[q, : size["width"]]
        if rule["loadings"] == INDEPENDENT:
            leak += score_variance(data, view, x, noise, False)
        for g in numbered(size["clusters"] if _one_way(data, rule) else 0):
            low, high = view.starts[g], view.starts[g + 1]
            eq.basis_scores[e, g, q] = span_dot(x, noise, low, high, 0)
            leak += summed(eq.basis_scores[e, g, q] ** 2)
    for q in range(size["rank"] if len(data.starts) else 0):
        for r in range(q + 1):
            total = 0.0
            if _one_way(data, rule):
                for g in range(size["clusters"]):
                    total += eq.basis_scores[e, g, q] * eq.basis_scores[e, g, r]
            else:
                first, second = view.basis[q], view.basis[r]
                for i in range(len(noise)):
                    total += first[i] * second[i] * noise[i] * noise[i]
            eq.basis_meat[e, q, r] = eq.basis_meat[e, r, q] = total
    bounded = rule["loadings"] == INDEPENDENT and not rule["center"]
    both = state["leak"] + sqrt(leak)
    loading_bound, fourth, scale, offset = eq.loading_bound[e], data.fourth, view.scale, view.offset
    for j in each(len(loading_bound)):
        lower = loading_bound[j] - moved * fourth[j] / scale[j] - both * offset[j]
        loading_bound[j] = either(bounded & (lower > 0.0), lower, 0.0)
    fill(eq.loading[e], -1.0)
    state["leak"] = sqrt(leak)


@helper
def _one_way(data: Data, rule: Records) -> bool:
    return bool(rule["loadings"] == DEPENDENT and len(data.groups) == 1)


@helper
def _cluster_floor(data: Data, view: View, eq: Equations, e: int, j: int, enough: float) -> float:
    """Bound a cluster loading from the shared column, stopping once the bound is `enough`."""
    size, scale, noise, column = view.size[0], view.scale[j], eq.noise[e], data.columns[j]
    parts, total, enough = view.spare[1, : size["rank"]], 0.0, (enough * scale) ** 2
    for q in range(len(parts)):
        parts[q] = view.moments[FIRST_MOMENT + q, j]
    starts, rows, root, on_basis = view.starts, view.rows, view.root, eq.basis_scores[e]
    for g in numbered(size["clusters"]):  # a cluster's rows are adjacent, and have one count
        low, high = starts[g], starts[g + 1]
        score = root[low] * span_dot(noise, column, low, high, rows[low] - low)
        for q in range(len(parts)):
            score -= parts[q] * on_basis[g, q]
        total += summed(score * score)
        if total >= enough:
            break
    blur = BLUR * eq.state[e]["leak"] * sqrt(len(parts)) * (1.0 + view.offset[j])
    return float(sqrt(total) / scale - blur)


@helper
def _bound_ratios(view: View, eq: Equations, e: int, out: Floats) -> None:
    """Raise out[j] to a bound on column j's gradient over its penalty, unless it was solved for."""
    state = eq.state[e]
    rate, least, gain = state["lam"] * state["sigma"], state["least"], state["gain"]
    gradient_bound, weight, loading_bound = eq.gradient_bound[e], eq.weight[e], eq.loading_bound[e]
    rounding = ROUNDING * state["norm"]
    for s in range(state["ready"]):
        if eq.l1[e, s] < inf:
            gradient_bound[view.members[s]] = 0.0
    for j in each(len(gradient_bound)):
        loading = gain * loading_bound[j]
        penalty = rate * weight[j] * either(loading > least, loading, least)
        ratio = gradient_bound[j] / (penalty + rounding)
        out[j] = either(ratio > out[j], ratio, out[j])  # a barred column's NaN is passed over


@helper
def _list_near(view: View, m: int) -> int:
    """Move the columns whose key is near one or above to the front of keys and picks."""
    keys, picks, count = view.keys, view.picks, 0
    for j in range(m):
        key = keys[j]
        keys[count], picks[count] = key, j
        count += key > NEAR
    return count


@helper
def renew_bounds(data: Data, view: View, eq: Equations) -> None:
    """Renew the bounds of every column that some running equation cannot clear."""
    m, used = len(data.fourth), view.size[0]["rows"]
    fused = False
    fill(view.keys, 0.0)
    for e in range(len(eq.state)):
        if eq.state[e]["status"] == RUNNING:
            _bound_ratios(view, eq, e, view.keys)
            fused |= eq.rule[e]["loadings"] == INDEPENDENT
    for j in view.members[: view.size[0]["in_gram"]]:  # the Gram matrix gives their gradients
        view.keys[j] = 0.0
    picks = view.picks[: _list_near(view, m)]
    if len(picks) == 0:
        return
    running = 0
    for e in range(len(eq.state)):
        if eq.state[e]["status"] == RUNNING:
            v = running + running // 2 * 2 if fused else running
            scatter(view, eq.residual[e], view.vectors[v])
            if fused:
                squares, noise, rows, root = view.vectors[v + 2], eq.noise[e], view.rows, view.root
                for i in each(used):
                    squares[rows[i]] = (noise[i] * root[i]) ** 2
            running += 1
    count = (running + 1) // 2 * 4 if fused else running
    multiply(data, picks, view.vectors[:count], count if fused else 0, eq.swept)
    running = 0
    for e in range(len(eq.state)):
        state, rule = eq.state[e], eq.rule[e]
        if state["status"] != RUNNING:
            continue
        v = running + running // 2 * 2 if fused else running
        running += 1
        rowwise = rule["loadings"] == INDEPENDENT and not rule["center"]
        clustered = _one_way(data, rule) and not rule["center"] and not len(data.starts)
        blur, rate = BLUR * state["spread"], NEAR * state["lam"] * state["sigma"] * state["gain"]
        for j in picks:
            scale, offset = view.scale[j], view.offset[j]
            bound = eq.gradient_bound[e, j] = abs(eq.swept[v, j]) / scale + blur * (1.0 + offset)
            if eq.loading[e, j] >= 0.0:
                continue
            if rowwise:
                leaked = _LEAK_MARGIN * state["leak"] * offset
                eq.loading_bound[e, j] = sqrt(eq.swept[v + 2, j]) / scale - leaked
            elif clustered and eq.loading_bound[e, j] * rate * eq.weight[e, j] < bound:
                enough = _HEADROOM * bound / (rate * eq.weight[e, j])
                eq.loading_bound[e, j] = _cluster_floor(data, view, eq, e, j, enough)


@helper
def add_violators(data: Data, view: View, eq: Equations, e: int) -> int:
    """With fresh bounds, add equation e's worst violators to its working set; say if any were.

    Loading a column costs far more than sweeping it. So each violator takes its coordinate step
    on a scratch residual, and once those steps have cured several others, the rest can wait.
    """
    size, state = view.size[0], eq.state[e]
    fill(view.keys, 0.0)
    _bound_ratios(view, eq, e, view.keys)
    count = _list_near(view, len(data.fourth))
    sort_down(view.keys[:count], view.picks)
    rate, violators, cured = state["lam"] * state["sigma"], 0, 0
    patience = 1 + eq.rank[e, 0] // _ACTIVE_PER_CURE
    current = eq.residual[e, : size["width"]]
    for i in range(count):
        if cured > patience or (violators == 0 and view.keys[i] <= _SURELY_CLEAR):
            break
        j = view.picks[i]
        slot = fetch(data, view, j)
        f = penalty_factor(data, view, eq, e, j, slot)
        known = slot < size["in_gram"]
        if known:
            gradient = eq.gradient[e, slot]
        else:
            gradient = dot_column(data, view, slot, current)
            if violators == 0:
                eq.gradient_bound[e, j] = abs(gradient)
        if abs(gradient) > NEAR * rate * f and not allow_column(data, view, eq, e, j, f):
            return FULL
        excess = abs(gradient) - (1.0 + TOLERANCE) * rate * f - ROUNDING * state["norm"]
        if excess > 0.0:
            if violators == 0:
                assign(view.spare[0, : len(current)], 1.0, current)
                current = view.spare[0, : len(current)]
            if not known:
                add_column(data, view, slot, -copysign(excess, gradient), current)
            violators += 1
        else:
            cured += violators > 0 and not known and eq.gradient_bound[e, j] > NEAR * rate * f
    return VIOLATED if violators else CLEAR


@helper
def allow_column(data: Data, view: View, eq: Equations, e: int, j: int, f: float) -> bool:
    """Let equation e solve for the column just fetched; return False if there is no room."""
    if not admit(view, j):
        return False
    extend_equation(data, view, eq, e)
    eq.l1[e, view.slot[j]] = eq.state[e]["lam"] * f if f < inf else inf
    return True


@helper
def extend_equation(data: Data, view: View, eq: Equations, e: int) -> None:
    """Give equation e an entry, barred for now, for each column loaded since it last looked."""
    state = eq.state[e]
    for s in range(state["ready"], view.size[0]["loaded"]):
        eq.moment[e, s] = dot_column(data, view, s, view.targets[e])
        eq.l1[e, s], eq.previous[e, s] = inf, False
        eq.l2[e, s] = eq.coef[e, s] = eq.post[e, s] = eq.gradient[e, s] = 0.0
    state["ready"] = view.size[0]["loaded"]
