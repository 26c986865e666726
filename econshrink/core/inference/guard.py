"""The guard: add the next predictors of the treatment to what double selection chose.

Confounders just under the lasso's threshold bias the published estimator (Wuthrich and Zhu,
2023). Lowering the outcome's penalty would pick columns by the outcome's noise, which is a bias
of its own. So the added columns are chosen without looking at the outcome.
"""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from econshrink.arrays import Flags, Floats
from econshrink.core.design.design import Design
from econshrink.core.design.standardize import orthonormal
from econshrink.core.lasso.fit import Lassos, checked
from econshrink.engine.lassos import LASSO, POST, Fits
from econshrink.estimators.double_selection.method import DoubleSelection

from .bootstrap import Estimates, Pipeline

_ROWS_PER_COLUMN = 12


def budget(n: float) -> int:
    """How many columns to add: one for 12 rows, capped so that n k^2 stays affordable."""
    return int(min(n / _ROWS_PER_COLUMN, max(sqrt(1e9 / n), 50)))


def guarded_set(
    design: Design, counts: Floats | None, lassos: Lassos, fits: Fits, events: float = inf
) -> Flags:
    """Follow each treatment's lasso downward until its share of the budget has entered.

    A likelihood can afford columns by its `events`, not by its rows.
    """
    chosen = fits.union[0].copy()
    n = (design.n if counts is None else counts.sum()) - design.absorbed
    affordable = min(budget(max(n, 1)), events / _ROWS_PER_COLUMN, (n - chosen.sum()) / 2)
    wanted = int(affordable) // (len(lassos.targets) - 1)
    for e in range(1, len(lassos.targets) if wanted > 0 else 0):
        candidates = fits.loadings[e] < np.inf
        unused = candidates & (fits.coef[0, LASSO, e] == 0)
        if unused.sum() <= wanted:
            chosen |= candidates
            continue
        target, lam = (
            lassos.targets[e],
            _first_guess(design, counts, lassos, fits, e, unused, wanted),
        )
        weights = np.where(candidates, 1.0, np.inf)[None]
        for _ in range(12):
            lower = checked(Lassos(np.array([target]), weights, (lam,)).fit_one(design, counts))
            size = np.abs(lower.coef[0, LASSO, 0]) * lower.scale * unused
            if (entered := np.count_nonzero(size)) >= wanted:
                break
            lam *= min(max(0.9 * entered / wanted, 0.3), 0.8)
        chosen[np.argsort(-size)[: min(wanted, entered)]] = True
    return np.asarray(chosen)


def _first_guess(
    design: Design,
    counts: Floats | None,
    lassos: Lassos,
    fits: Fits,
    e: int,
    unused: Flags,
    wanted: int,
) -> float:
    """The level at which enough columns would enter if they were orthogonal, and a margin."""
    target, coef = lassos.targets[e], fits.coef[:1, POST, e]
    times = np.ones(design.n) if counts is None else counts
    residual = design.residuals(target, coef, None if counts is None else counts[None])[0]
    pull = np.abs(design.values @ (residual * times))[unused] / fits.scale[unused]
    return float(0.7 * np.sort(pull)[-wanted] / (times @ design.weights) * design.scale[target])


@dataclass(frozen=True, eq=False)
class Guarded(Pipeline):
    """Double selection with the guard, as a pipeline."""

    lassos: Lassos

    def extend(self, design: Design, counts: Floats | None, fits: Fits) -> tuple[Fits, Floats]:
        """Redo the joint refit with the guard's columns. Also return its regression's basis."""
        union, targets = guarded_set(design, counts, self.lassos, fits), self.lassos.targets
        chosen = np.flatnonzero(union)
        basis, kept = orthonormal(design.local(np.r_[chosen, targets[1:]], counts))
        controls, residuals = basis[: (kept < len(chosen)).sum()], design.local(targets, counts)
        residuals -= residuals @ controls.T @ controls
        df = (design.n if counts is None else np.count_nonzero(counts) - len(design.basis)) - len(
            controls
        )
        cross = residuals @ residuals.T / design.n
        return fits._replace(union=union[None], cross=cross[None], df=np.array([df])), basis

    def size(self, design: Design) -> int:
        return len(self.lassos.targets) - 1

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        fits = self.lassos.fit_one(design, counts)
        return DoubleSelection(self.lassos).estimate(design, self.extend(design, counts, fits)[0])
