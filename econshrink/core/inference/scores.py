"""Estimates from residuals: the one score and sandwich behind partialling out and cross-fitting."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.standardize import orthonormal
from econshrink.engine.workspace import NEGLIGIBLE
from econshrink.errors import DataError

from .regression import Covariance, Regression, covariance


def regress_residuals(
    design: Design, targets: Ints, residuals: Floats, spent: int = 0
) -> Regression:
    """Regress the outcome's residual, the first row, on the treatments' (Robinson, 1988).

    `spent` counts the parameters that the residuals were fitted with on these same rows.
    """
    u, v = residuals[0], residuals[1:]
    if not np.linalg.eigvalsh(v @ v.T)[0] > NEGLIGIBLE * design.n:
        raise DataError(
            "A treatment is reproduced by the selected controls or the other treatments: nothing "
            "is left of it to estimate an effect from."
        )
    directions = np.asarray(np.linalg.solve(v @ v.T, v), float)
    coef, basis = directions @ u, orthonormal(v.copy())[0]
    bare = replace(design, basis=design.basis[:0], effects=None)
    fit = Regression(
        bare, targets[0], targets[1:], targets[:0], coef, directions, u - coef @ v, basis
    )
    return replace(fit, spent=spent + design.absorbed)


def instrumented(design: Design, targets: Ints, residuals: Floats, z: Floats) -> Regression | None:
    """Two-stage least squares of the first residual on the others; None if it is not identified.

    The instruments `z` are orthonormal. Leverage is that of the second stage.
    """
    u, v = residuals[0], residuals[1:]
    fitted = v @ z.T @ z
    if not np.linalg.eigvalsh(fitted @ fitted.T)[0] > NEGLIGIBLE * design.n:
        return None
    fit = regress_residuals(design, targets, np.vstack([u, fitted]))
    return replace(fit, residual=u - fit.coef @ v)


def ratio_of_means(
    design: Design, target: int, numerator: Floats, denominator: Floats, times: Floats | float = 1.0
) -> Regression:
    """An effect on the outcome that is a ratio of weighted means, given in the data's units."""
    root = np.sqrt(design.weights * times)
    directions = root / (root**2 @ denominator)
    top = root * numerator * (design.scale[target] / design.scale[0])
    coef, targets = directions @ top, np.array([target])
    return Regression(
        replace(design, basis=design.basis[:0], effects=None),
        0,
        targets,
        None,
        np.array([coef]),
        directions[None],
        top - coef * root * denominator,
        root[None] / np.linalg.norm(root),
    )


def median_rule(fits: Sequence[Regression], kind: str | None) -> tuple[Floats, Covariance]:
    """Combine repeated splits (Chernozhukov and others, 2018, section 3.4).

    The estimate is the median. Its variance is the median of each split's own plus its squared
    distance from that estimate; correlations are those of the mean of the same matrices.
    """
    estimates, each = (
        np.array([fit.coef * fit.units for fit in fits]),
        [covariance(f, kind) for f in fits],
    )
    params = np.median(estimates, axis=0)
    gaps = estimates - params
    matrices = np.array([c.matrix for c in each]) + gaps[:, :, None] * gaps[:, None]
    errors = np.sqrt(np.median(matrices.diagonal(axis1=1, axis2=2), axis=0))
    return params, replace(each[0], matrix=with_errors(matrices.mean(axis=0), errors))


def with_errors(matrix: Floats, errors: Floats) -> Floats:
    """The covariance that has the correlations of `matrix` and these standard errors."""
    ratio = errors / np.sqrt(matrix.diagonal())
    return np.asarray(matrix * ratio * ratio[:, None])
