"""A treatment's average effect on the mean of a binary or count outcome."""

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core.design.design import LikelihoodDesign
from econshrink.core.design.resample import Resample
from econshrink.core.inference.regression import Regression, ratio_of_means

from .likelihood import Maximum

_EXACTLY = 1e-9  # how near to 0 or 1 a dummy comes, once it is rebuilt from the design


def marginal_effects(design: LikelihoodDesign, best: Maximum) -> list[Regression]:
    """Each treatment's, as a mean whose scores count the sampling of the coefficients too."""
    units = np.eye(len(best.params), len(design.scale), 1)
    given = np.array([design.index(np.zeros(len(design.explained)), unit) for unit in units])
    return [_marginal_effect(design, best, t, given) for t in range(len(given))]


def _marginal_effect(design: LikelihoodDesign, best: Maximum, t: int, given: Floats) -> Regression:
    """The mean slope in treatment t or, if that is `given` as 0 and 1, the mean change.

    Dummies that are never one together with it are other arms, and are switched off. Each row's
    score adds its influence through the coefficients, by the delta method.
    """
    family, index, theta, fit = design.family, best.index, best.params, best.regressions[0]
    ones, direct = given > 0.5, np.zeros(given.shape)
    dummies = np.abs(given - ones).max(axis=1) < _EXACTLY
    if dummies[t]:
        rivals = dummies & ~(ones & ones[t]).any(axis=1)
        arms = ones * (rivals | (np.arange(len(ones)) == t))[:, None]
        off = index - theta @ arms
        effect = family.mean(off + theta[t]) - family.mean(off)
        slope = family.variance(off + theta[t])
        shift = slope - family.variance(off)
        direct -= arms * shift
    else:
        slope = family.variance(index)
        effect = theta[t] * slope
        shift = effect * family.skew(index)
    direct[t] += slope
    # A row moves the index by the hat matrix times its working residual, and theta likewise.
    rows: Ints = np.flatnonzero(~best.separated)
    last, weights = fit.design, design.weights
    basis = np.vstack([last.basis, *fit.bases])
    through_index = basis @ ((weights * shift)[rows] / np.sqrt(last.weights)) @ basis
    influence = through_index * fit.residual * last.scale[0] + direct @ weights @ fit.influence
    effect[rows] += influence / weights[rows]
    return ratio_of_means(Resample(design), int(fit.targets[t]), effect, np.ones(design.n))
