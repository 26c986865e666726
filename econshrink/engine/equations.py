"""The settings and running state of several lassos that share one view."""

from typing import Any, NamedTuple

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
    by_column: list[Any] = [*np.empty((4, count, m)), np.empty((2 * count + 2, m))]
    by_slot = [
        *np.empty((7, count, capacity + 1)),  # from moment to step
        *np.empty((2, count, capacity + 1), np.int64),  # order and position
        np.empty((count, 1), np.int64),
        np.empty((count, capacity), np.bool_),
        np.empty((count, capacity, capacity | 1)),  # an odd stride avoids cache conflicts
    ]
    rows, k = aligned(2 * count, len(view.root)), len(view.basis)
    by_row = [rows[:count], rows[count:], np.empty((count, clusters, k)), np.empty((count, k, k))]
    return Equations(rules, np.zeros(count, STATE), *by_column, *by_slot, *by_row)


@helper
def factor_of(eq: Equations, e: int) -> Factor:
    return Factor(eq.upper[e], eq.order[e], eq.position[e], eq.rank[e], eq.step[e])


@helper
def problem_of(view: View, eq: Equations, e: int) -> Problem:
    size = view.size[0]["in_gram"]
    moment, l1, l2 = eq.moment[e, :size], eq.l1[e, :size], eq.l2[e, :size]
    coef, gradient = eq.coef[e, :size], eq.gradient[e, :size]
    return Problem(view.gram, moment, l1, l2, coef, gradient, eq.state[e]["norm"])
