"""The engine's front door: fit several lassos, and their joint refit, on many resamples."""

from math import inf
from typing import NamedTuple

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, Records

from .cholesky import append, clear
from .equations import RULE, STATE, Equations, factor_of, new_equations
from .jit import each, helper, kernel
from .plugin import fit_equations, regress
from .prices import total_price
from .reference import by_reference
from .screening import extend_equation, penalty_factor
from .vectors import assign, dot, orthonormalize, project_out
from .working_set import admit, extend_gram, fetch, residual
from .workspace import NEGLIGIBLE, Data, View, new_view, open_view

LASSO, POST = range(2)
# Room for columns in the first working set, which is small for a single fit on few rows. A fit
# that outgrows its room starts again with more. These change the speed alone (tuned).
_SMALL_ROOM, _FEW_ROWS, _ROOM, _GROWTH = 128, 1000, 640, 4
_COLLINEAR = 1e-7  # a pivot below this costs the normal equations about half of their digits


class Request(NamedTuple):
    """What to fit."""

    targets: Ints  # the column that each equation explains
    weights: Floats  # by equation and column; infinite unless a candidate
    usable: Floats  # by column; zero if no equation has it as a candidate
    keep: Flags  # columns that join the joint refit whether selected or not
    likely: Ints  # columns to load at the start; this changes the speed alone
    products: bool  # report `Fits.cross` and `Fits.df`
    joint: bool  # for those, refit every target on the union of the selections
    loadings: bool  # report every candidate's loading, not only those that mattered
    prices: bool  # report `Fits.prices`, and count every candidate in the union


class Fits(NamedTuple):
    """The answers, with a leading axis for the resample. Coefficients are on `Data.columns`."""

    state: Records  # by equation
    coef: Floats  # by LASSO or POST, equation and column
    union: Flags  # by column: selected by some equation, or kept
    cross: Floats  # mean products of the residuals: the joint refit's, or else the post-lassos'
    df: Ints  # distinct rows less the columns in the joint refit, the basis included
    prices: Floats  # by equation: see `total_price`
    # Of the last resample only:
    loadings: Floats
    scale: Floats
    twin: Ints


def fit_lassos(data: Data, request: Request, rules: Records, counts: Floats) -> Fits:
    """Fit the request on each row of counts."""
    draws, count, m = len(counts), len(rules), len(data.fourth)
    state, df = np.empty((draws, count), STATE), np.empty(draws, np.int64)
    coef, union = np.zeros((draws, 2, count, m)), np.zeros((draws, m), np.bool_)
    loadings, scale, twin = np.empty((count, m)), np.empty(m), np.empty(m, np.int64)
    cross, prices = np.empty((draws, count, count)), np.empty((draws, count))
    fits = Fits(state, coef, union, cross, df, prices, loadings, scale, twin)
    done, capacity = 0, _SMALL_ROOM if draws == 1 and counts.shape[1] < _FEW_ROWS else _ROOM
    sparse, copies = len(data.starts) > 0, len(data.float32_columns) > 0
    while done < draws:
        view = new_view(data, count, min(capacity, m + 1), copies)
        done = _fit(data, view, new_equations(data, view, rules), request, counts, fits, done)
        capacity, copies = _GROWTH * capacity, not sparse
    return fits


def find_twins(data: Data, usable: Floats, counts: Floats) -> tuple[Floats, Ints]:
    """Return each column's spread in a resample, and a label that its copies share.

    Opening a view finds both, so this asks for no equation at all.
    """
    m, none = len(usable), np.empty(0, np.int64)
    request = Request(none, np.empty((0, m)), usable, np.zeros(m, np.bool_), none, *[False] * 4)
    fits = fit_lassos(data, request, np.empty(0, RULE), counts[None])
    return fits.scale, fits.twin


def _cost(
    data: Data, view: View, eq: Equations, _: Request, counts: Floats, *rest: object
) -> float:
    """Sparse columns' entries are read one by one."""
    columns = 1e-4 * len(data.fourth) + 2e-8 * data.columns.size + 1e-5 * len(data.entries)
    return len(counts) * max(len(eq.state), 1) * (5e-3 + columns)


@kernel(4.0, _cost)
def _fit(
    data: Data, view: View, eq: Equations, request: Request, counts: Floats, fits: Fits, first: int
) -> int:
    """Return the first resample, from `first` on, that needs a view with more room."""
    data, view, eq = by_reference(data), by_reference(view), by_reference(eq)
    request, fits = by_reference(request), by_reference(fits)
    for b in range(first, len(counts)):
        open_view(data, view, counts[b], request.targets, request.usable)
        if not fit_equations(data, view, eq, request.weights, request.likely):
            return b
        if len(eq.state) and not _report(data, view, eq, request, fits, b):
            return b
    for j in range(len(data.fourth)):
        fits.scale[j], fits.twin[j] = view.scale[j], view.twin[j]
        for e in range(len(eq.state)):
            fits.loadings[e, j] = eq.weight[e, j]
            if request.loadings and eq.weight[e, j] < inf and eq.state[e]["gain"] > 0.0:
                fits.loadings[e, j] = penalty_factor(data, view, eq, e, j, fetch(data, view, j))
    return len(counts)


@helper
def _report(data: Data, view: View, eq: Equations, request: Request, fits: Fits, b: int) -> bool:
    size, count, union = view.size[0], len(eq.state), fits.union[b]
    for j in range(len(union)):
        if request.keep[j] and view.scale[j] > 0.0:
            fetch(data, view, j)
            if not admit(view, j):
                return False
            union[j] = True
    extend_gram(data, view)
    loaded = size["loaded"]
    for e in range(count):
        extend_equation(data, view, eq, e)
        fits.state[b, e] = eq.state[e]
        for s in range(loaded):
            j = view.members[s]
            if eq.coef[e, s] != 0.0:
                fits.coef[b, LASSO, e, j] = eq.coef[e, s] / view.scale[j]
                fits.coef[b, POST, e, j] = eq.post[e, s] / view.scale[j]
                union[j] = True
        if request.prices:
            fits.prices[b, e] = total_price(data, view, eq, e)
            for j in each(len(union)):
                union[j] |= eq.weight[e, j] < inf
    if not request.products:
        return True
    factor, collinear = by_reference(factor_of(eq, 0)), False
    if request.joint:
        clear(factor)
        for s in range(loaded):
            if union[view.members[s]]:
                if len(data.starts):
                    append(factor, view.gram, s, 0.0, NEGLIGIBLE)
                else:
                    collinear |= not append(factor, view.gram, s, 0.0, _COLLINEAR)
    rank = factor.rank[0]
    if collinear and not size["copies"]:
        return False
    if collinear:  # too collinear for the normal equations; this spends the working set
        rank = 0
        for s in range(loaded):
            if union[view.members[s]]:
                assign(view.block[rank, : size["width"]], 1.0, view.block[s])
                rank += 1
        rank = orthonormalize(view.block[:rank], size["width"], view.picks)
    fits.df[b] = size["rows"] - size["rank"] - rank
    # Products of explicit residuals lose nothing, to first order, from the normal equations.
    for e in range(count):
        if request.joint:
            regress(factor, eq.moment[e], eq.post[e, :loaded])
        residual(data, view, e, eq.post[e, : 0 if collinear else loaded], eq.residual[e])
        project_out(eq.residual[e, : size["width"]], view.block, rank if collinear else 0)
        for other in range(e + 1):
            product = dot(eq.residual[e, : size["width"]], eq.residual[other])
            fits.cross[b, e, other] = fits.cross[b, other, e] = product
    return True
