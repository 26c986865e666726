"""The settings and running state of several lassos that share one view."""

from typing import NamedTuple

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, Records, aligned

from .cholesky import Factor
from .jit import helper
from .solver import Problem
from .workspace import Data, View

# Where the loadings come from, and the formula for the penalty level.
FIXED, HOMOSKEDASTIC, INDEPENDENT, DEPENDENT = range(4)
GIVEN, GAUSSIAN, BOUND, BRT = range(4)
# How an equation ended.
RUNNING, SOLVED, SATURATED, UNCONVERGED = range(4)

RULE = np.dtype(
    [(name, np.int64) for name in ("loadings", "level", "initial", "max_fits")]
    + [(name, np.float64) for name in ("c", "gamma", "first", "tolerance")]
    + [(name, np.bool_) for name in ("post", "center", "root")],
    align=True,
)
# Column j's penalty is lam * sigma * weight_j * max(least, gain * loading_j).
STATE = np.dtype(
    [(name, np.int64) for name in ("status", "fits", "candidates", "ready", "settled")]
    + [(name, np.float64) for name in ("level", "lam", "sigma", "least", "gain", "leak")]
    + [("norm", np.float64), ("spread", np.float64)]  # lengths of the target and the residual
)


class Equations(NamedTuple):
    """Workspace with a leading axis for the equation."""

    rule: Records
    state: Records
    # By column:
    weight: Floats  # infinite unless a candidate
    gradient_bound: Floats  # from above, on its absolute value
    loading_bound: Floats  # from below
    loading: Floats  # exact, or -1 if this fit has not needed it
    swept: Floats  # what a pass over the data returns
    # By slot:
    moment: Floats
    l1: Floats
    l2: Floats
    coef: Floats
    gradient: Floats
    post: Floats
    step: Floats
    order: Ints
    position: Ints
    rank: Ints
    previous: Flags  # the last fit's support
    upper: Floats
    # By row:
    residual: Floats
    noise: Floats  # the residual behind the loadings, times view.lift
    basis_scores: Floats  # by cluster and row of the basis
    basis_meat: Floats  # for sparse columns: the variance of the basis's scores


def new_equations(data: Data, view: View, rules: Records) -> Equations:
    """Allocate the state of len(rules) equations."""
    count, capacity, m = len(rules), len(view.gram), len(data.fourth)
    clusters = data.groups[0, -1] + 1 if len(data.groups) else 0
    by_column = np.empty((4, count, m))
    by_slot = np.empty((7, count, capacity + 1))
    ints = np.empty((2, count, capacity + 1), np.int64)
    by_row = aligned(2 * count, len(view.root))
    return Equations(
        rules,
        np.zeros(count, STATE),
        by_column[0],
        by_column[1],
        by_column[2],
        by_column[3],
        np.empty((2 * count + 2, m)),
        by_slot[0],
        by_slot[1],
        by_slot[2],
        by_slot[3],
        by_slot[4],
        by_slot[5],
        by_slot[6],
        ints[0],
        ints[1],
        np.empty((count, 1), np.int64),
        np.empty((count, capacity), np.bool_),
        np.empty((count, capacity, capacity | 1)),  # an odd stride avoids cache conflicts
        by_row[:count],
        by_row[count:],
        np.empty((count, clusters, len(view.basis))),
        np.empty((count, len(view.basis), len(view.basis))),
    )


@helper
def factor_of(eq: Equations, e: int) -> Factor:
    return Factor(eq.upper[e], eq.order[e], eq.position[e], eq.rank[e], eq.step[e])


@helper
def problem_of(view: View, eq: Equations, e: int) -> Problem:
    size = view.size[0]["in_gram"]
    return Problem(
        view.gram,
        eq.moment[e, :size],
        eq.l1[e, :size],
        eq.l2[e, :size],
        eq.coef[e, :size],
        eq.gradient[e, :size],
        eq.state[e]["norm"],
    )
