"""The fused lasso, solved as a lasso on sums of neighbouring columns.

Any coefficient profile is a stack of runs, one for each interval of each of its level sets, and
its penalty is the sum of theirs: lam for each column in a run, and lam_fused for each end. No
other way to write the profile costs less. So the lasso on all runs has the fused lasso's optimum.
Runs are generated as needed, by finding the intervals that violate their optimality condition.
"""

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.engine.intervals import best_intervals
from econshrink.engine.path import BASE, L1, MOMENT, Tracer
from econshrink.errors import Stalled

from .penalties import Penalty
from .problems import Problem

_CHUNK, _ADDED = 10, 40  # levels solved between searches for runs, and runs added by each
_LEVELS, _FUSIONS = 40, 8  # of the default grids; every pair of them costs a fit
_RIDGE = 1e-15  # runs overlap, so their Gram matrix is singular without it
_EQUAL, _SLACK = 1e-10, 1e-12  # rounding error in a coefficient, and in an optimality condition


@record
class Fused(Penalty):
    """lam * sum f_j |t_j| + lam_fused * sum |b_(j+1) - b_j|, with b in the data's units."""

    lam_fused: float
    chains: Ints  # by column: only neighbours with the same label are tied

    @property
    def _tied(self) -> Flags:
        """Whether each column is tied to the one before, and then False for the last one's end."""
        tied = np.zeros(len(self.chains) + 1, bool)
        tied[1:-1] = self.chains[1:] == self.chains[:-1]
        return tied

    @property
    def setting(self) -> dict[str, float]:
        return {"lam_fused": self.lam_fused}

    def grid(self, problem: Problem, count: int = _LEVELS) -> Floats:
        return super().grid(problem, count)

    def fusions(self, problem: Problem) -> list[float]:
        """Values of lam_fused worth trying, from about where all coefficients are equal."""
        pull, chains = problem.gradient_at_zero() * _spreads(problem), self.chains[problem.varies]
        each = np.split(pull, np.flatnonzero(np.diff(chains)) + 1)
        top = (
            max((abs(own.cumsum()).max() for own in each if len(own) > 1), default=0.0)
            * problem.unit
        )
        return [float(top * 10 ** (-k / 2)) for k in range(_FUSIONS)]

    def solve(self, problem: Problem, lams: Floats, tolerance: float) -> Floats:
        spread, p = _spreads(problem), len(problem.columns)
        gram, moment = problem.gram(slice(None)), problem.gradient_at_zero()
        lams, cost = lams / problem.unit, self._l1() * spread
        ends = np.where(self._tied, self.lam_fused / problem.unit, 0.0)
        tracer, runs = Tracer(4 * p, problem.norm), np.empty((0, p))
        out, done = np.zeros((len(lams), p)), 0
        known: set[tuple[int, int]] = set()
        while done < len(lams) and p:
            chunk = lams[done : done + _CHUNK]
            heights = tracer.run(chunk, False, tolerance)[0]
            if len(heights) < len(chunk):
                raise Stalled
            out[done : done + len(chunk)] = coef = heights @ runs
            pull = (moment - coef @ gram) * spread
            new = _violators(pull, chunk[:, None] * cost, ends, spread) - known
            if not new:
                done += len(chunk)
                continue
            known |= new
            first, last = np.array(sorted(new)).T
            inside = (np.arange(p) >= first[:, None]) & (np.arange(p) <= last[:, None])
            length = np.linalg.norm(inside * spread, axis=1)
            slots, added = tracer.grow(len(new)), inside * spread / length[:, None]
            runs = np.vstack([runs, added])
            block = added @ gram @ runs.T
            block[np.arange(len(new)), np.arange(slots.start, slots.stop)] += _RIDGE
            tracer.gram[slots, : slots.stop], tracer.gram[: slots.stop, slots] = block, block.T
            tracer.vectors[[MOMENT, L1], slots] = added @ moment, inside @ cost / length
            tracer.vectors[BASE, slots] = (ends[first] + ends[last + 1]) / length
        return out

    def df(self, problem: Problem, solutions: Floats, lams: Floats) -> Floats:
        """The number of nonzero stretches (Tibshirani and others, 2005)."""
        b = solutions / _spreads(problem)
        starts = np.abs(np.diff(b, axis=1, prepend=0.0)) > _EQUAL * np.abs(b)
        starts |= ~self._tied[:-1]
        return np.asarray((starts & (b != 0)).sum(axis=1), float)


def _spreads(problem: Problem) -> Floats:
    """The columns' spreads in the data's units."""
    return np.asarray(problem.scale * problem.design.scale[problem.columns])


def _violators(pull: Floats, cost: Floats, ends: Floats, spread: Floats) -> set[tuple[int, int]]:
    """The first and last column of the intervals that pull hardest beyond their penalty."""
    net, p = np.vstack([pull - cost, -pull - cost]) - _SLACK * spread, len(spread)
    gains, starts = np.empty((p, len(net))), np.empty((p, len(net)), int)
    best_intervals(net, ends, gains, starts)
    best = np.argsort(-gains, axis=0)[: max(_ADDED // len(net), 3)]
    pairs = ((int(j), i) for row in best for i, j in enumerate(row))
    return {(int(starts[j, i]), j) for j, i in pairs if gains[j, i] > 0}
