"""Lassos with iterated plug-in penalties, run in step so that they share passes over the data."""

from math import erfc, inf, pi

from econshrink.arrays import Floats, Ints, Records

from . import equations, screening
from .cholesky import Factor, append, clear, solve_factored
from .equations import RUNNING, SATURATED, SOLVED, UNCONVERGED, Equations, factor_of, problem_of
from .jit import each, exp, helper, inlined, log, sqrt, summed
from .reference import by_reference
from .solver import solve_scaled
from .vectors import BLUR, assign, dot, fill
from .working_set import admit, extend_gram, fetch, residual
from .workspace import FIRST_MOMENT, NEGLIGIBLE, VANISHED, Data, View

LEAST_LOADING = 1e-8  # relative to the target, so that a perfect fit still has a penalty
_QUANTILE_STEPS = 8  # each about doubles the digits, so these reach full precision
# A column at zero stays in the next solve if its gradient is above this share of its last penalty.
# The first fit's penalty is lower than the rest by default, so the bar is higher after it (tuned).
_CLOSE, _CLOSE_AFTER_FIRST = 0.8, 1.5
_MOST_PASSES = 100_000  # a backstop: a pass adds a column or ends a fit


@helper
def upper_quantile(tail: float) -> float:
    """The z with P(N(0, 1) > z) = tail, by Newton's method on the logarithm."""
    z = sqrt(-2.0 * log(tail))
    for _ in range(_QUANTILE_STEPS):
        above = erfc(z / sqrt(2.0)) / 2.0
        z += log(above / tail) * above * sqrt(2.0 * pi) * exp(z * z / 2.0)
    return z


@helper
def penalty_level(rule: Records, n: float, p: int) -> float:
    if rule["level"] == equations.GIVEN:
        return float(rule["c"])
    tail = rule["gamma"] / (2.0 * p)
    if rule["level"] == equations.GAUSSIAN:
        critical = upper_quantile(tail)
    else:
        critical = sqrt(2.0 * log(p * n if rule["level"] == equations.BRT else 1.0 / tail))
    return float(rule["c"] * critical / sqrt(n))


@helper
def _start_equation(data: Data, view: View, eq: Equations, e: int, weights: Floats) -> bool:
    """Set equation e at zero, with its strongest candidates loaded. False if there is no room."""
    size, state, rule, m = view.size[0], eq.state[e], eq.rule[e], len(data.fourth)
    target, chosen = view.targets[e, : size["width"]], view.picks
    for j in range(m):
        chosen[j], eq.weight[e, j], eq.gradient_bound[e, j] = -1, inf, 0.0
        eq.loading_bound[e, j], eq.loading[e, j] = 0.0, -1.0
    for j in range(m):  # among copies, the first of the least penalized stands for all
        rival = chosen[view.twin[j]]
        if view.scale[j] > 0.0 and weights[j] < (inf if rival < 0 else weights[rival]):
            chosen[view.twin[j]] = j
    state["norm"] = sqrt(dot(target, target))
    moments, penalized = view.moments[FIRST_MOMENT + size["rank"] + e], 0
    for j in chosen[:m]:
        if j >= 0:
            blur = BLUR * state["norm"] * (1.0 + view.offset[j])
            eq.weight[e, j] = weights[j]
            eq.gradient_bound[e, j] = abs(moments[j]) / view.scale[j] + blur
            penalized += weights[j] > 0.0
    state["status"], state["fits"], state["ready"], state["candidates"] = RUNNING, 0, 0, penalized
    state["level"] = state["lam"] = penalty_level(rule, size["count"], max(penalized, 1))
    state["sigma"] = state["norm"] if rule["root"] else 1.0
    state["least"], state["gain"], state["leak"] = 1.0, 0.0, 0.0
    assign(eq.residual[e, : len(target)], 1.0, target)
    fill(eq.noise[e, : len(target)], 0.0)
    clear(by_reference(factor_of(eq, e)))
    screening.extend_equation(data, view, eq, e)
    keys = view.keys[:m]
    assign(keys, 1.0, eq.gradient_bound[e])
    for s in range(state["ready"]):
        keys[view.members[s]] = min(keys[view.members[s]], abs(eq.moment[e, s]))
    wanted = min(rule["initial"], int(size["count"]) - size["rank"] - 2)  # leave a residual
    while wanted > 0:
        best, highest = -1, 0.0
        for j in range(m):
            if keys[j] > highest:
                best, highest = j, keys[j]
        if best < 0:
            break
        if view.slot[best] >= 0:
            eq.l1[e, view.slot[best]], keys[best] = state["lam"] * weights[best], 0.0
            wanted -= 1
        else:  # only a bound so far
            slot = fetch(data, view, best)
            if not screening.allow_column(data, view, eq, e, best, inf):
                return False
            keys[best] = abs(eq.moment[e, slot])
    return True


@helper
def regress(factor: Factor, moments: Floats, out: Floats) -> None:
    """Write the least-squares coefficients on the factored columns."""
    solve_factored(factor, moments)
    fill(out, 0.0)
    for i in range(factor.rank[0]):
        out[factor.order[i]] = factor.step[i]


@helper
def _update_penalties(data: Data, view: View, eq: Equations, e: int) -> None:
    """Set the penalties of equation e's next fit from the residuals of its last."""
    size, state, rule = view.size[0], eq.state[e], eq.rule[e]
    source = view.spare[0, : size["width"]]
    coef = eq.post[e] if rule["post"] or state["fits"] == 0 else eq.coef[e]
    residual(data, view, e, coef[: state["ready"]], source)
    least = LEAST_LOADING * state["norm"]
    sigma = max(sqrt(dot(source, source)), least)
    state["lam"] = state["level"] * (rule["first"] if state["fits"] == 0 else 1.0)
    screening.renew_noise(data, view, eq, e, source)
    if rule["loadings"] == equations.HOMOSKEDASTIC:
        state["lam"] *= sigma
    elif rule["root"]:
        state["gain"] = 1.0 / sigma
    else:
        state["least"], state["gain"] = least, 1.0
    # Columns well inside their last penalty sit the next solve out, and are left to the check.
    bar = _CLOSE if state["fits"] > 1 else _CLOSE_AFTER_FIRST
    for s in range(state["ready"]):
        l1, j = eq.l1[e, s], view.members[s]
        close = abs(eq.gradient[e, s]) > bar * l1 * state["sigma"]
        if eq.coef[e, s] != 0.0 or close or (state["fits"] == 0 and eq.weight[e, j] < inf):
            eq.l1[e, s] = state["lam"] * screening.penalty_factor(data, view, eq, e, j, s)
        else:
            eq.l1[e, s] = inf


@helper
def _finish_fit(view: View, eq: Equations, e: int) -> int:
    """A fit has passed the check on all columns: refit it, and decide whether it is the last."""
    size, state, rule = view.size[0], eq.state[e], eq.rule[e]
    factor = by_reference(factor_of(eq, e))
    state["fits"] += 1
    regress(factor, eq.moment[e], eq.post[e, : state["ready"]])
    settled = state["fits"] > 1
    for s in range(state["ready"]):
        settled &= eq.previous[e, s] == (eq.coef[e, s] != 0.0)
        eq.previous[e, s] = eq.coef[e, s] != 0.0
    if settled and not rule["post"]:
        noise, change = eq.noise[e, : size["width"]], 0.0
        for i in each(len(noise)):
            change += summed((eq.residual[e, i] * view.lift[i] - noise[i]) ** 2)
        settled = change <= rule["tolerance"] ** 2 * dot(noise, noise)
    if rule["loadings"] != equations.FIXED and 0 < size["rows"] - size["rank"] <= factor.rank[0]:
        return SATURATED
    if factor.rank[0] == 0 and state["fits"] == 1 and rule["first"] < 1.0:
        state["lam"] /= rule["first"]  # empty at the full penalty too, so report that one
    state["settled"] = settled or factor.rank[0] == 0 or rule["loadings"] == equations.FIXED
    return SOLVED if state["settled"] or state["fits"] >= rule["max_fits"] else RUNNING


@inlined
def fit_equations(data: Data, view: View, eq: Equations, weights: Floats, likely: Ints) -> bool:
    """Fit every equation on an open view. False if the working set needs more room."""
    count = len(eq.state)
    for e in range(count):
        if not _start_equation(data, view, eq, e, weights[e]):
            return False
    for j in likely:
        if view.scale[j] > 0.0:
            fetch(data, view, j)
            if not admit(view, j):
                return False
    extend_gram(data, view)
    for e in range(count):
        screening.extend_equation(data, view, eq, e)
        state, factor = eq.state[e], by_reference(factor_of(eq, e))
        if state["norm"] ** 2 <= VANISHED:
            state["status"] = SOLVED
        elif eq.rule[e]["loadings"] != equations.FIXED:
            for s in range(state["ready"]):
                if eq.l1[e, s] < inf:
                    append(factor, view.gram, s, 0.0, NEGLIGIBLE)
            regress(factor, eq.moment[e], eq.post[e, : state["ready"]])
            _update_penalties(data, view, eq, e)

    for _ in range(_MOST_PASSES):
        extend_gram(data, view)
        running = False
        for e in range(count):
            state = eq.state[e]
            screening.extend_equation(data, view, eq, e)
            if state["status"] == RUNNING:
                problem, root = by_reference(problem_of(view, eq, e)), eq.rule[e]["root"]
                factor = by_reference(factor_of(eq, e))
                state["sigma"] = solve_scaled(problem, factor, state["sigma"], root)
                if state["sigma"] < 0.0:
                    state["status"] = UNCONVERGED
                screening.update_residual(data, view, eq, e)
                running = True
        if not running:
            break
        screening.renew_bounds(data, view, eq)
        for e in range(count):
            if eq.state[e]["status"] == RUNNING:
                verdict = screening.add_violators(data, view, eq, e)
                if verdict == screening.FULL:
                    return False
                if verdict != screening.VIOLATED:
                    eq.state[e]["status"] = _finish_fit(view, eq, e)
                    if eq.state[e]["status"] == RUNNING:
                        _update_penalties(data, view, eq, e)
    return True
