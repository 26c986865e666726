"""Follows a penalty downward on a working set of columns, each fit starting from the last."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from econshrink.arrays import AnyFloats, Floats, Ints, aligned

from .cholesky import Factor, clear, new_factor
from .groups import Groups, group_penalty, solve_groups
from .jit import helper, kernel, sqrt
from .likelihood import Likelihood, evaluate, information, score
from .reference import by_reference
from .solver import ROUNDING, Problem, refresh, solve, solve_scaled
from .vectors import add, assign, dot, fill, products

# Rows of Tracer.vectors. Column j's penalty is (lam * L1 + BASE) * |b| + lam * L2 * b^2 / 2.
MOMENT, L1, L2, BASE, COEF = range(5)
_NOW_L1, _NOW_L2, _GRADIENT, _STEP, _OLD, _SCORE, _SPARE = range(5, 12)
_WIDE = 1.5  # columns per row past which groups update the residual and not the gradient (tuned)
_LONGEST_EXTRAPOLATION = 1.5  # in lengths of the last step in lam; further is a poor guess (tuned)
_SLOW_STEP = 0.2  # a step above this share of the last calls for a new Hessian (tuned)
_MOST_REWEIGHTINGS = 1000  # a backstop; halved steps count too


class Response(NamedTuple):
    """The data of a logit or Poisson fit, on the rows in use."""

    family: int
    y: Floats
    weights: Floats
    offset: Floats


class Tracer:
    """A working set that can grow, and the solver's state on it.

    For least squares the caller fills the MOMENT row, and either `gram` or `columns`, which have n
    rows each, with their `target`. For a likelihood it fills `columns`.
    """

    def __init__(
        self, capacity: int, norm: float, n: int = 0, response: Response | None = None
    ) -> None:
        self.n, self.target, self.crossed, self.crawls = n, np.empty(0), 0, False
        self.blocks = np.empty((0, 0))  # each column's products with those of its own group
        self.size, self.norm, self.sigma, self.response = 0, norm, norm, response
        self.starts, self.weight = np.zeros(1, np.int64), np.empty(0)  # of the groups, if any
        self._allocate(capacity)

    def _allocate(self, capacity: int) -> None:
        self.capacity = capacity
        self.vectors = np.zeros((_SPARE + 3, capacity + 1))
        self.gram, self.columns = aligned(capacity, capacity), aligned(capacity, self.n)
        self.scaled = aligned(capacity if self.response else 0, self.n)
        self.rows, self.informed = aligned(4 if self.response else 0, self.n), np.zeros(1, np.int64)
        self.factor = new_factor(capacity, self.vectors[_STEP])

    def grow(self, count: int) -> slice:
        """Make room for more columns, and return their slots."""
        old = self.size
        if old + count > self.capacity:
            vectors, gram, columns = self.vectors, self.gram, self.columns
            self._allocate(2 * (old + count))
            self.vectors[:, :old], self.columns[:old] = vectors[:, :old], columns[:old]
            known = self.crossed if self.n else old
            self.gram[:known, :known] = gram[:known, :known]
        self.size += count
        return slice(old, self.size)

    def add_groups(self, sizes: Ints, weights: Floats) -> None:
        """Declare the columns just added to be consecutive groups."""
        self.starts = np.concatenate([self.starts, self.starts[-1] + np.cumsum(sizes)])
        self.weight = np.concatenate([self.weight, weights])

    def _cross(self) -> None:
        """Extend the Gram matrix to the columns added since it was last whole."""
        old, new, columns = self.crossed, self.size, self.columns[: self.size, : self.n]
        if new > old:
            block = columns[old:] @ columns.T
            self.gram[old:new, :new], self.gram[:new, old:new] = block, block.T
            self.crossed = new

    def _cross_blocks(self) -> Floats:
        """Do so within groups alone."""
        old, self.blocks = self.blocks, np.empty((self.size, np.diff(self.starts).max()))
        self.blocks[: len(old), : old.shape[1]] = old
        _cross_groups(self.columns, self.n, self.starts[self.starts >= len(old)], self.blocks)
        return self.blocks

    def run(self, lams: Floats, root: bool, tolerance: float) -> tuple[Floats, Floats]:
        """Return coefficients, and sigma if `root` or else one, for each lam that converged."""
        groups = model = None
        wide = self.size > _WIDE * len(self.target) > 0
        by_residual = wide and len(self.weight) > 0 and not self.crawls
        if len(self.target) and not by_residual:
            self._cross()
        gram = self._cross_blocks() if by_residual else self.gram
        if len(self.weight):
            hessian, residual = np.empty_like(gram), np.empty(self.n if by_residual else 0)
            by_row = self.columns, self.target, residual
            groups = Groups(self.starts, self.weight, hessian, self.vectors[_SPARE:], *by_row)
        if self.response:
            workspace = self.scaled, self.rows, self.informed, np.arange(self.size)
            model = Likelihood(*self.response, self.columns, *workspace)
        out = np.empty((len(lams), self.size))
        sigmas = np.full(len(lams), self.sigma if root else 1.0)
        settings = np.array(lams), self.norm, root, tolerance
        done = _trace(gram, self.vectors, self.factor, groups, model, *settings, out, sigmas)
        if by_residual and done < len(lams):  # Newton's steps need the whole Gram matrix
            self.crawls = True
            return self.run(lams, root, tolerance)
        if done:
            self.sigma = sigmas[done - 1]
        return out[:done], sigmas[:done]


@kernel(0.5)
def _cross_groups(columns: Floats, n: int, starts: Ints, blocks: Floats) -> None:
    for g in range(len(starts) - 1):
        low = starts[g]
        for a in range(low, starts[g + 1]):
            for b in range(low, a + 1):
                blocks[a, b - low] = blocks[b, a - low] = dot(columns[a, :n], columns[b])


@kernel(1.0)
def screen(columns: AnyFloats, picks: Ints, vectors: AnyFloats, out: Floats) -> None:
    """Multiply some columns by a few vectors in one single-precision pass."""
    products(columns, picks, vectors, vectors.shape[1], None, out)


def _cost(_: Floats, __: Floats, ___: Factor, groups: Groups | None, *rest: Any) -> float:
    fits, size = rest[-2].shape
    return float(fits * size * (2e-5 + 2e-7 * size) * (10 if groups or rest[0] else 1))


def _state(
    gram: Floats, vectors: Floats, factor: Factor, _: object, model: Likelihood | None, *rest: Any
) -> list[Any]:
    return [
        vectors,
        *factor,
        rest[-1],
        *((gram, model.scaled, model.rows, model.informed) if model else ()),
    ]


@kernel(3.0, _cost, _state)
def _trace(
    gram: Floats,
    vectors: Floats,
    factor: Factor,
    groups: Groups | None,
    model: Likelihood | None,
    lams: Floats,
    norm: float,
    root: bool,
    tolerance: float,
    out: Floats,
    sigmas: Floats,
) -> int:
    """Return how many fits converged. Branches for an argument that is None are not compiled."""
    size = out.shape[1]
    coef, l1, l2 = vectors[COEF, :size], vectors[_NOW_L1, :size], vectors[_NOW_L2, :size]
    gradient, moment = vectors[_GRADIENT, :size], vectors[MOMENT, :size]
    problem = by_reference(Problem(gram, moment, l1, l2, coef, gradient, norm))
    state = by_reference(factor)
    ridged = dot(vectors[L2, :size], vectors[L2]) > 0.0
    for i in range(len(lams)):
        assign(l1, lams[i], vectors[L1])
        add(l1, 1.0, vectors[BASE])
        assign(l2, lams[i], vectors[L2])
        if ridged:
            clear(state)
        if i > 1 and (ridged or groups is not None or model is not None):
            _extrapolate(coef, out[i - 2], lams[i - 2], lams[i - 1], lams[i])
        if model is not None:
            solved = _reweight(problem, state, groups, model, vectors, lams[i], tolerance)
        elif groups is not None:
            solved = solve_groups(problem, state, groups, lams[i], tolerance)
        elif root:
            sigmas[i] = solve_scaled(problem, state, sigmas[max(i - 1, 0)], root)
            solved = sigmas[i] > 0.0
        else:
            solved = solve(problem, state, 1.0, factor.rank[0] > 0)
        if not solved:
            return i
        assign(out[i], 1.0, coef)
    return len(lams)


@helper
def _extrapolate(coef: Floats, earlier: Floats, first: float, second: float, third: float) -> None:
    """Continue the line through the last two solutions, if the step is like theirs."""
    ratio = (third - second) / (second - first)
    for j in range(len(coef) if 0.0 < ratio < _LONGEST_EXTRAPOLATION else 0):
        guess = coef[j] + ratio * (coef[j] - earlier[j])
        coef[j] = guess if guess * coef[j] > 0.0 else 0.0


@helper
def _reweight(
    problem: Problem,
    factor: Factor,
    groups: Groups | None,
    model: Likelihood,
    vectors: Floats,
    lam: float,
    tolerance: float,
) -> bool:
    """Iteratively reweighted least squares, keeping each Hessian for as long as steps shrink fast.

    It stops when a step's length, in the Hessian's metric, is within the tolerance.
    """
    coef, size = problem.coef, len(problem.coef)
    old, slope, best, last = vectors[_OLD, :size], vectors[_SCORE, :size], inf, inf
    stale = False
    for _ in range(_MOST_REWEIGHTINGS):
        objective = evaluate(model, coef)
        for j in range(size):
            objective += abs(coef[j]) * (problem.l1[j] + problem.l2[j] * abs(coef[j]) / 2.0)
        if groups is not None:
            objective += group_penalty(groups, coef, lam)
        if not objective <= best + ROUNDING * (abs(best) + problem.norm**2):
            for j in range(size):
                coef[j] = (coef[j] + old[j]) / 2.0
            stale = True
            continue
        best = objective
        if stale or model.informed[0] == 0:
            clear(factor)
        information(model, 0 if stale else model.informed[0], size, problem.gram)
        score(model, slope)
        fill(problem.moment, 0.0)
        refresh(problem)
        for j in range(size):
            problem.moment[j], old[j] = slope[j] - problem.gradient[j], coef[j]
        if groups is not None:
            solved = solve_groups(problem, factor, groups, lam, tolerance)
        else:
            solved = solve(problem, factor, 1.0, factor.rank[0] > 0)
        square = 0.0
        for j in range(size):
            square += (coef[j] - old[j]) * (slope[j] - problem.gradient[j])
        step = sqrt(abs(square))
        if step <= tolerance * problem.norm or not solved:
            return solved
        stale, last = step > _SLOW_STEP * last, step
    return False
