"""The guard: add the next predictors of the treatment to what double selection chose.

Confounders just under the lasso's threshold bias the published estimator (Wuthrich and Zhu,
2023). Lowering the outcome's penalty would pick columns by the outcome's noise, which is a bias
of its own. So the added columns are chosen without looking at the outcome.
"""

from collections.abc import Sequence
from math import inf, sqrt

import numpy as np

from econshrink.arrays import Flags
from econshrink.core.design.resample import CROWDED
from econshrink.core.lasso.equation import Equation, among
from econshrink.core.lasso.fit import LassoFit, lasso

_ROWS_PER_COLUMN = 12  # chosen by simulation: see docs/choosing.md
_AFFORDABLE, _ALWAYS_AFFORDABLE = 1e9, 50  # the most n k^2 to spend, and a k that is never too many
_MARGIN = 0.7  # on the first level tried, as correlated columns enter later than orthogonal ones
_MOST_TRIES, _AIM = 12, 0.9  # each further try lowers the level in proportion to the shortfall,
_LONGEST_STEP, _SHORTEST_STEP = 0.3, 0.8  # by a factor between these


def budget(n: float) -> int:
    """How many columns to add: one for 12 rows, capped so that n k^2 stays affordable."""
    return int(min(n / _ROWS_PER_COLUMN, max(sqrt(_AFFORDABLE / n), _ALWAYS_AFFORDABLE)))


def guard(treatments: Sequence[LassoFit], controls: Flags, events: float = inf) -> Flags:
    """Return the controls, with each treatment's share of the budget added.

    A likelihood can afford columns by its `events`, not by its rows.
    """
    sample = treatments[0].sample
    n = sample.n - sample.absorbed
    affordable = min(budget(max(n, 1)), events / _ROWS_PER_COLUMN, CROWDED * (n - controls.sum()))
    wanted = int(affordable) // len(treatments)
    for fit in treatments if wanted > 0 else ():
        controls = controls | _next_predictors(fit, wanted)
    return controls


def _next_predictors(fit: LassoFit, wanted: int) -> Flags:
    """Follow a lasso downward until this many more columns have entered."""
    sample, design, unused = fit.sample, fit.sample.design, fit.candidates & ~fit.selected
    if unused.sum() <= wanted:
        return fit.candidates
    pull = np.abs(design.values @ (fit.residual() * sample.times))[unused] / fit.spreads[unused]
    lam = float(_MARGIN * np.sort(pull)[-wanted] / sample.total * design.scale[fit.target])
    for _ in range(_MOST_TRIES):
        lower = lasso(sample, Equation(target=fit.target, weights=among(fit.candidates), rule=lam))
        size = np.abs(lower.coefficients) * lower.spreads * unused
        if (entered := int(np.count_nonzero(size))) >= wanted:
            break
        lam *= min(max(_AIM * entered / wanted, _LONGEST_STEP), _SHORTEST_STEP)
    added = np.zeros(len(size), bool)
    added[np.argsort(-size)[: min(wanted, entered)]] = True
    return added
