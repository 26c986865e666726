"""The lasso on a Gram matrix: coordinate descent, finished by direct solves on the active set."""

from math import copysign, inf
from typing import NamedTuple

from econshrink.arrays import Floats

from .cholesky import Factor, append, backward, clear, forward, remove, solve_factored
from .jit import helper, may_restart, sqrt
from .vectors import add, assign, dot, rescale

TOLERANCE = 1e-10  # of the optimality conditions, relative to a column's penalty; plus ROUNDING
ROUNDING = 1e-13  # relative error to allow in a long sum: some 500 times the machine's precision
_LEAST_SIGMA = 1e-7  # relative to the target, so that a perfect square-root lasso keeps a penalty
_SINGULAR = 1e-13  # a pivot below this share of its diagonal is rounding error
_PERFECT_FIT = 10 * ROUNDING  # and so is an RSS below this share of the target's square
_SIGMA_TOLERANCE = 1e-9  # relative; looser than TOLERANCE, that of the solves behind it
_LONGEST_FALL = 30.0  # of sigma in one step, as long jumps would upset the active set (tuned)
_MOVE_COST, _FACTOR_COST = 60.0, 15.0  # overheads of a move and a factor's entry, in flops (tuned)
_REFACTOR = 4  # once one in this many factored columns has left, starting afresh is cheaper (tuned)
_MOST_ROUNDS, _ROUNDS_PER_COLUMN, _MOST_SIGMAS = 100, 10, 200  # backstops, should rounding cycle


class Problem(NamedTuple):
    """Minimize b'Gb/2 - moment'b + sum(l1 * |b| + l2 * b^2 / 2). An infinite l1 bars a column."""

    gram: Floats
    moment: Floats
    l1: Floats
    l2: Floats
    coef: Floats  # the start, and then the solution
    gradient: Floats  # moment - G b
    norm: float  # the target's length


@helper
def solve(problem: Problem, factor: Factor, scale: float, warm: bool) -> bool:
    """Solve with l1 multiplied by `scale`, and return whether the optimality conditions hold.

    Sweeps over all coordinates go on until they have cost as much as factoring would; `warm`
    skips them. Exact minimization over the current signs then alternates with sweeps that let
    columns in. Each round lowers the objective and no sign pattern recurs, so this ends at the
    optimum however collinear the columns are.
    """
    size, spent = len(problem.coef), 0.0
    slack = refresh(problem)
    while not warm:
        moves = _sweep(problem, scale, slack, False)
        if moves == 0 and dot(problem.l2, problem.l2) > 0.0:  # no later step needs the factor
            return True
        spent += moves * (size + _MOVE_COST)
        active = changes = 0
        for j in range(size):
            active += problem.coef[j] != 0.0
            changes += (problem.coef[j] != 0.0) != (factor.position[j] >= 0)
        warm = moves == 0 or spent > min(changes, active) * active * (active / 4.0 + _FACTOR_COST)
    for _ in range(_MOST_ROUNDS + _ROUNDS_PER_COLUMN * size):
        _solve_active(problem, factor, scale)
        slack = refresh(problem)
        if _sweep(problem, scale, slack, True) == 0 and _stationary(problem, scale, slack):
            return True
    return False


@helper
def solve_scaled(problem: Problem, factor: Factor, sigma: float, root: bool) -> float:
    """Solve the lasso with l1 times sigma or, if `root`, the square-root lasso starting there.

    The latter is the lasso at the sigma that equals its own residual's length. Given the signs,
    RSS = a + q sigma^2, so each step solves that equation, inside a shrinking bracket.
    Returns sigma, or -1 without convergence.
    """
    least = _LEAST_SIGMA * problem.norm
    low, high = 0.0, 2.0 * problem.norm
    for attempt in range(_MOST_SIGMAS):
        if not solve(problem, factor, sigma, attempt > 0):
            break
        if not root:
            return sigma
        coef, k = problem.coef, factor.rank[0]
        rss = problem.norm**2 - dot(coef, problem.moment) - dot(coef, problem.gradient)
        for i in range(k):
            factor.step[i] = copysign(problem.l1[factor.order[i]], coef[factor.order[i]])
        forward(factor)
        q = dot(factor.step[:k], factor.step)
        unexplained = rss - q * sigma * sigma
        if unexplained < _PERFECT_FIT * problem.norm**2:
            unexplained = 0.0
        guess = max(sqrt(unexplained / (1.0 - q)), least) if q < 1.0 else inf
        if abs(guess - sigma) <= _SIGMA_TOLERANCE * sigma or high - low <= _SIGMA_TOLERANCE * sigma:
            return sigma
        if guess > sigma:
            low = sigma
        else:
            high = sigma
        guess = max(guess, sigma / _LONGEST_FALL)
        sigma = guess if low < guess < high else (low + high) / 2.0
    return -1.0


@helper
def refresh(problem: Problem) -> float:
    """Recompute the gradient from scratch, and return the rounding error to allow in it."""
    assign(problem.gradient, 1.0, problem.moment)
    magnitude = problem.norm
    for j in range(len(problem.coef)):
        if problem.coef[j] != 0.0:
            add(problem.gradient, -problem.coef[j], problem.gram[j])
            magnitude += abs(problem.coef[j])
    return ROUNDING * magnitude


@helper
def _sweep(problem: Problem, scale: float, slack: float, entering: bool) -> int:
    """Soft-threshold each coordinate (if `entering`, each zero one); return how many moved."""
    may_restart()
    moves = 0
    for j in range(len(problem.coef)):
        old, l1 = problem.coef[j], scale * problem.l1[j]
        allowed = TOLERANCE * l1 + slack
        if abs(problem.gradient[j]) <= l1 + allowed if old == 0.0 else entering:
            continue
        curvature = problem.gram[j, j]
        pull = problem.gradient[j] + curvature * old
        new = copysign(max(abs(pull) - l1, 0.0), pull) / (curvature + problem.l2[j])
        if old == 0.0 or new == 0.0 or abs(new - old) > allowed:
            problem.coef[j] = new
            add(problem.gradient, old - new, problem.gram[j])
            moves += 1
    return moves


@helper
def _excess(problem: Problem, scale: float, j: int) -> float:
    """How far an active column is from its first-order condition."""
    coef = problem.coef[j]
    return float(problem.gradient[j] - problem.l2[j] * coef - copysign(scale * problem.l1[j], coef))


@helper
def _stationary(problem: Problem, scale: float, slack: float) -> bool:
    for j in range(len(problem.coef)):
        allowed = TOLERANCE * scale * problem.l1[j] + slack
        if problem.coef[j] != 0.0 and not abs(_excess(problem, scale, j)) <= allowed:
            return False
    return True


@helper
def _solve_active(problem: Problem, factor: Factor, scale: float) -> None:
    """Minimize over the active columns, dropping each one whose sign would change.

    On return the gradient is spoilt: its room holds the excesses, which a step only scales.
    """
    coef, excess = problem.coef, problem.gradient
    gone = 0
    for j in range(len(coef)):
        if coef[j] != 0.0:
            excess[j] = _excess(problem, scale, j)
        else:
            gone += factor.position[j] >= 0
    if _REFACTOR * gone > factor.rank[0]:
        clear(factor)
    j, length = 0, 0.0
    while True:
        may_restart()
        for i in range(factor.rank[0] - 1, -1, -1):
            if coef[factor.order[i]] == 0.0:
                remove(factor, i)
        if length == 1.0:
            return
        while j < len(coef) and (
            coef[j] == 0.0
            or factor.position[j] >= 0
            or append(factor, problem.gram, j, problem.l2[j], _SINGULAR)
        ):
            j += 1
        k = factor.rank[0]
        if j < len(coef):
            _trade(problem, factor, j)
            continue
        solve_factored(factor, excess)
        length = _move(problem, factor, k, 1.0)
        for i in range(k):
            excess[factor.order[i]] *= 1.0 - length


@helper
def _trade(problem: Problem, factor: Factor, j: int) -> None:
    """Column j is spanned by the factored ones: trade it against them until one is zero."""
    k, step, excess = factor.rank[0], factor.step, problem.gradient
    backward(factor)
    step[k], factor.order[k] = -1.0, j
    gain = magnitude = 0.0
    for i in range(k + 1):
        gain += step[i] * excess[factor.order[i]]
        magnitude += abs(step[i] * problem.l1[factor.order[i]])
    toward_zero = copysign(1.0, problem.coef[j])
    if magnitude > 0.0 and gain * toward_zero < 0.0:
        rescale(step[: k + 1], -toward_zero)
        if _move(problem, factor, k + 1, inf) < inf:
            return
    rescale(step[: k + 1], -toward_zero * step[k])
    reach = abs(problem.coef[j])
    if _move(problem, factor, k + 1, reach) == reach:
        problem.coef[j] = 0.0


@helper
def _move(problem: Problem, factor: Factor, count: int, limit: float) -> float:
    """Go along the step to `limit` or the first kink, and return how far, if that is finite."""
    coef, step, order = problem.coef, factor.step, factor.order
    length, blocker = limit, -1
    for i in range(count):
        j = order[i]
        if coef[j] * step[i] < 0.0 and problem.l1[j] > 0.0 and -coef[j] / step[i] <= length:
            length, blocker = -coef[j] / step[i], j
    if length < inf:
        for i in range(count):
            j = order[i]
            new = coef[j] + length * step[i]
            crossed = new * coef[j] < 0.0 and problem.l1[j] > 0.0
            coef[j] = 0.0 if j == blocker or crossed else new
    return length
