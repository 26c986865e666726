"""The (sparse) group lasso on a Gram matrix: block descent, with Newton steps where it crawls."""

from math import copysign
from typing import NamedTuple

from econshrink.arrays import Floats, Ints

from .cholesky import Factor, append, clear, solve_factored
from .jit import helper, may_restart, sqrt
from .solver import Problem, refresh
from .vectors import add, assign, dot, fill

# Rounding error to allow in a group's condition: a multiple of that in one gradient or, where the
# residual is updated and never renewed, a share of the target's length.
_SLACK_FACTOR, _RESIDUAL_SLACK = 10.0, 1e-11
_RESIDUAL_SWEEPS = 300  # after these, the caller turns to the Gram matrix and Newton steps (tuned)
_MOST_SWEEPS, _MOST_HALVINGS = 20_000, 40  # backstops; the halvings cut a step to about 1e-12
_MOVE_COST, _NEWTON_COST = 200.0, 40.0  # overheads of a move and a Hessian entry, in flops (tuned)
_JITTER = 1e-11  # share added to the Hessian's diagonal, so that collinear columns can be factored
_AT_KINK = 1e-12  # a coefficient cut to this share of itself is zero but for rounding
_NO_RISE = 1e-15  # a rise in the objective below this share of the penalty is rounding error


class Groups(NamedTuple):
    """Adds lam * sum(weight[g] * norm(b[starts[g] : starts[g + 1]])) to a problem's objective."""

    starts: Ints
    weight: Floats
    hessian: Floats
    spare: Floats
    # With many more columns than rows, a residual is cheaper to update than the gradient is. A
    # row of the Gram matrix then has its own group only. Otherwise these are empty.
    columns: Floats
    target: Floats
    residual: Floats


@helper
def group_penalty(groups: Groups, coef: Floats, lam: float) -> float:
    total = 0.0
    for g in range(len(groups.weight)):
        block = coef[groups.starts[g] : groups.starts[g + 1]]
        total += lam * groups.weight[g] * sqrt(dot(block, block))
    return total


@helper
def solve_groups(
    problem: Problem, factor: Factor, groups: Groups, lam: float, tolerance: float
) -> bool:
    """Return whether every group met its optimality condition, relative to its penalty."""
    size, spent, residual = len(problem.coef), 0.0, groups.residual
    slack = _RESIDUAL_SLACK * problem.norm if len(residual) else _SLACK_FACTOR * refresh(problem)
    assign(residual, 1.0, groups.target)
    for j in range(size if len(residual) else 0):
        if problem.coef[j] != 0.0:
            add(residual, -problem.coef[j], groups.columns[j])
    everyone = True  # or else groups at zero wait until the others have settled
    for _ in range(_RESIDUAL_SWEEPS if len(residual) else _MOST_SWEEPS):
        may_restart()
        moved = 0
        for g in range(len(groups.weight)):
            low, high, penalty = groups.starts[g], groups.starts[g + 1], lam * groups.weight[g]
            if not everyone and dot(problem.coef[low:high], problem.coef[low:]) == 0.0:
                continue
            allowed = tolerance * (penalty + problem.l1[low]) + slack
            for j in range(low, high if len(residual) else low):
                problem.gradient[j] = dot(residual, groups.columns[j])
            if _violation(problem, low, high, penalty) > allowed:
                _update(problem, groups, low, high, penalty)
                moved += high - low
        if moved == 0 and everyone:
            return True
        everyone = moved == 0 or not len(residual)
        active = 0
        for j in range(size):
            active += problem.coef[j] != 0.0
        spent += moved * (size + _MOVE_COST)
        if not len(residual) and spent > active * active * (active / 4.0 + _NEWTON_COST):
            _newton(problem, factor, groups, lam)
            spent, slack = 0.0, _SLACK_FACTOR * refresh(problem)
    return False


@helper
def _violation(problem: Problem, low: int, high: int, penalty: float) -> float:
    """The distance from a group's gradient to its penalty's subdifferential."""
    coef, gradient, l1 = problem.coef[low:high], problem.gradient[low:high], problem.l1[low:high]
    length, total = sqrt(dot(coef, coef)), 0.0
    for i in range(len(coef)):
        if coef[i] == 0.0:
            total += max(abs(gradient[i]) - l1[i], 0.0) ** 2
        else:
            total += (gradient[i] - copysign(l1[i], coef[i]) - penalty * coef[i] / length) ** 2
    return sqrt(total) - (penalty if length == 0.0 else 0.0)


@helper
def _update(problem: Problem, groups: Groups, low: int, high: int, penalty: float) -> None:
    """Improve one group: exactly along its own direction, then a coordinate at a time."""
    coef, l1, gram = problem.coef[low:high], problem.l1[low:high], problem.gram
    spare, first = groups.spare, 0 if len(groups.residual) else low
    pull, new, soft = spare[0, low:high], spare[1, low:high], spare[2, low:high]
    for i in range(len(coef)):
        pull[i] = problem.gradient[low + i] + dot(coef, gram[low + i, first:])
        soft[i] = copysign(max(abs(pull[i]) - l1[i], 0.0), pull[i])
    fill(new, 0.0)
    if dot(soft, soft) > penalty * penalty:
        length = 0.0
        for attempt in range(2):  # the old direction, unless it no longer descends
            direction = soft if attempt else coef
            norm, curvature = sqrt(dot(direction, direction)), 0.0
            gain = -penalty * norm
            for i in range(len(coef)):
                gain += direction[i] * pull[i] - l1[i] * abs(direction[i])
                curvature += direction[i] * dot(direction, gram[low + i, first:])
            if gain > 0.0:
                assign(new, gain / curvature, direction)
                length = norm * gain / curvature
                break
        for i in range(len(coef) if length > 0.0 else 0):  # the norm is majorized by a ridge
            own = gram[low + i, first + i]
            rest = pull[i] - dot(new, gram[low + i, first:]) + own * new[i]
            new[i] = copysign(max(abs(rest) - l1[i], 0.0), rest) / (own + penalty / length)
    for i in range(len(coef)):
        if new[i] != coef[i]:
            if len(groups.residual):
                add(groups.residual, coef[i] - new[i], groups.columns[low + i])
            else:
                add(problem.gradient, coef[i] - new[i], gram[low + i])
            coef[i] = new[i]


@helper
def _newton(problem: Problem, factor: Factor, groups: Groups, lam: float) -> None:
    """Take a damped Newton step in the nonzero coefficients, where the objective is smooth."""
    coef, hessian, step, size = problem.coef, groups.hessian, factor.step, len(problem.coef)
    excess, old, slope = groups.spare[0, :size], groups.spare[1, :size], groups.spare[2, :size]
    clear(factor)
    for g in range(len(groups.weight)):
        low, high = groups.starts[g], groups.starts[g + 1]
        length = sqrt(dot(coef[low:high], coef[low:]))
        bend = lam * groups.weight[g] / length
        for j in range(low, high):
            if coef[j] != 0.0:
                assign(hessian[j, :high], 1.0, problem.gram[j])
                add(hessian[j, low:high], -bend * coef[j] / length**2, coef[low:])
                hessian[j, j] += bend
                excess[j] = problem.gradient[j] - copysign(problem.l1[j], coef[j]) - bend * coef[j]
                append(factor, hessian, j, _JITTER * hessian[j, j], 0.0)
    solve_factored(factor, excess)
    assign(old, 1.0, coef)
    assign(slope, 1.0, problem.gradient)
    before, share, kink = group_penalty(groups, coef, lam), 1.0, 1.0
    for i in range(factor.rank[0]):
        j = factor.order[i]
        if problem.l1[j] > 0.0 and old[j] * (old[j] + kink * step[i]) < 0.0:
            kink = -old[j] / step[i]
    for _ in range(_MOST_HALVINGS):
        for i in range(factor.rank[0]):
            j = factor.order[i]
            new = old[j] + share * step[i]
            coef[j] = 0.0 if problem.l1[j] > 0.0 and new / old[j] < _AT_KINK else new
        refresh(problem)
        change = group_penalty(groups, coef, lam) - before
        for j in range(size):
            change += problem.l1[j] * (abs(coef[j]) - abs(old[j]))
            change -= (coef[j] - old[j]) * (slope[j] + problem.gradient[j]) / 2.0
        if change <= _NO_RISE * before:
            return
        share = kink if share > kink else share / 2.0
    assign(coef, 1.0, old)
