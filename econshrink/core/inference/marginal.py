"""The average effect of a change in some columns, on the mean of a binary or count outcome."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from econshrink.arrays import Floats, Ints, record
from econshrink.core.design.design import OUTCOME
from econshrink.core.design.likelihood import LikelihoodDesign
from econshrink.core.design.rank import NEGLIGIBLE, ROUNDING, squares
from econshrink.errors import Separation

from .regression import Regression


@record
class Change:
    """Two shifts of some columns as given, on the full sample's rows, which lie `size` apart."""

    columns: Ints  # counting the unpenalized ones first, and then the design's variables
    before: Floats
    after: Floats
    size: Floats


def average_changes(
    design: LikelihoodDesign,
    variables: Ints,
    index: Floats,
    last: Regression,
    changes: Sequence[Change],
) -> Regression:
    """Each change's mean effect, given a fit on some variables: its index and its `last` step.

    The delta method carries each row's pull on the coefficients over to the effects. A row also
    counts in the mean itself. Where the index is infinite, nothing moves.
    """
    family, rows = design.family, np.flatnonzero(np.isfinite(index))
    weights, origin, index = design.weights[rows] / design.n, design.origin[0][rows], index[rows]
    columns = (np.vstack([design.basis, design.values[variables]]) / np.sqrt(design.weights))[
        :, rows
    ]
    root = np.sqrt(last.source.weights)
    inverse = np.linalg.pinv((columns * root).T, ROUNDING**0.5)
    coef = inverse @ ((index - design.outcome.offset[rows]) * root)
    effects, gradients = np.zeros((len(changes), len(rows))), np.zeros((len(changes), len(coef)))
    for change, effect, gradient in zip(changes, effects, gradients, strict=True):
        into = _into_design(design, variables, change.columns)
        for sign, shift in (-1, change.before[:, origin]), (1, change.after[:, origin]):
            moved, per_unit = index + coef @ into @ shift, sign / change.size[origin]
            effect += per_unit * family.mean(moved)
            slope = weights * per_unit * family.variance(moved)
            gradient += columns @ slope + into @ (shift @ slope)
    directions = gradients @ inverse
    if (squares(directions * root @ columns.T - gradients) > NEGLIGIBLE * squares(gradients)).any():
        raise Separation(
            "A marginal effect is not identified: a term that holds the treatment predicts some "
            "outcomes perfectly (separation)."
        )
    means = effects @ weights
    return replace(
        last,
        targets=np.full(len(changes), OUTCOME),  # which leaves the effects in the data's units
        coef=means,
        directions=directions * last.source.scale[OUTCOME],
        extra=(effects - means[:, None] / weights.sum()) * weights,
    )


def _into_design(design: LikelihoodDesign, variables: Ints, columns: Ints) -> Floats:
    """How the basis and some variables move with each of some columns as given."""
    count = len(design.explained)
    own = count + variables[:, None] == columns
    unpenalized = np.arange(count)[:, None] == columns
    scale = np.where(design.scale > 0, design.scale, np.inf)[variables, None]
    rest = own - design.explained[:, variables].T @ unpenalized
    return np.vstack([design.recipe @ unpenalized, rest / scale])
