"""One penalized regression as a pipeline, and its unpenalized refit."""

from dataclasses import dataclass, replace

import numpy as np

from ..engine.equations import HOMOSKEDASTIC, INDEPENDENT, RULE
from ..engine.jit import Floats, Ints
from ..engine.lassos import LASSO, Fits
from ..engine.plugin import penalty_level
from .design import Design, orthonormal
from .penalties import EXACT, Penalty
from .plugin import PlugIn
from .problems import Resample, Weighted
from .resampling import UNCONVERGED, Estimates, one_at_a_time
from .selection import Lassos, Rule, lasso_failures
from .tuning import Path, Tuner, Tuning, trace


@dataclass(frozen=True, eq=False)
class Layout:
    """How coefficients are shown: the unpenalized ones, then some columns', in the data's units."""

    reported: Ints
    prior: Floats  # by column; the design is centred at it

    def params(self, design: Design, coef: Floats, on_basis: Floats) -> Floats:
        """Convert rows of coefficients on design.values and design.basis."""
        own = (design.in_units(0, coef) + self.prior)[:, self.reported]
        return np.hstack([design.unpenalized(0, coef, on_basis), own])


@dataclass(frozen=True, eq=False)
class LassoRegression:
    """The lasso or square-root lasso of variable 0, at a given or plug-in level."""

    lassos: Lassos
    layout: Layout

    @property
    def batched(self) -> bool:
        return self.lassos.batched

    def __call__(self, design: Design, counts: Floats | None) -> Estimates:
        return self.estimate(design, counts, self.lassos.fit(design, counts))

    def estimate(self, design: Design, counts: Floats | None, fits: Fits) -> Estimates:
        coef = fits.coef[:, LASSO, 0]
        params = self.layout.params(design, coef, design.on_basis(0, coef, counts))
        failures = [why if why == UNCONVERGED else "" for why in lasso_failures(fits)]
        return Estimates(params, fits.union, failures)


@dataclass(frozen=True, eq=False)
class PenalizedRegression:
    """Any penalty, or the best of several, under any rule."""

    penalties: list[Penalty]
    rule: Rule
    layout: Layout
    batched = False

    def fit(self, resample: Resample) -> tuple[Path, Tuning | None]:
        """Return a path that ends at the solution, and how its level was tuned, if it was."""
        if isinstance(self.rule, Tuner):
            tuning = self.rule.tune(self.penalties, resample, 0)
            lams = tuning.best.lams[tuning.index :: -10][::-1]  # a few warm starts on the way
            return trace(tuning.best.penalty, resample, 0, lams, exact=True), tuning
        if isinstance(self.rule, PlugIn):
            return _likelihood_plugin(self.rule, self.penalties[0], resample), None
        return trace(self.penalties[0], resample, 0, np.array([self.rule])), None

    def __call__(self, design: Design, counts: Floats | None) -> Estimates:
        def once(row: Floats | None) -> Estimates:
            coef, on_basis = (each[-1:] for each in self.fit(Resample(design, row))[0].coefficients)
            return Estimates(self.layout.params(design, coef, on_basis), coef != 0, [""])

        return one_at_a_time(
            once, design, counts, len(design.explained) + len(self.layout.reported)
        )


def _likelihood_plugin(rule: PlugIn, penalty: Penalty, resample: Resample) -> Path:
    """The plug-in steps with a likelihood's scores (Belloni, Chernozhukov and Wei, 2016)."""
    problem = resample.problem(0, penalty.columns)
    assert isinstance(problem, Weighted)
    penalty, outcome, dependence = penalty.on(problem), problem.outcome, resample.design.dependence
    if rule.level == "simulated" or rule.center:
        raise ValueError("level='simulated' and center=True are for least squares only.")
    setting = np.array(rule.setting(dependence, resample.counts, False), RULE)
    level = penalty_level(setting, problem.n, max(int((penalty.weights > 0).sum()), 1))
    X, k, copies = problem.plain(slice(None)), len(problem.basis), resample.times[resample.rows]
    support = np.argsort(-np.abs(problem.gradient_at_zero()))[: rule.initial]
    eta = outcome.offset + problem.null @ problem.basis
    for step in range(rule.max_fits):
        before, columns = eta, np.vstack([problem.basis, X[support]])
        refit = outcome.maximize(columns, problem.weights) if rule.post or step == 0 else None
        if refit is not None:  # under separation, the penalized fit's residuals serve
            eta = outcome.offset + refit @ columns
        kind = setting["loadings"]
        noise = (
            np.sqrt(outcome.variance(eta))
            if kind == HOMOSKEDASTIC
            else outcome.y - outcome.mean(eta)
        )
        scores = X * (problem.weights * noise / np.sqrt(copies))
        if kind in (HOMOSKEDASTIC, INDEPENDENT):
            variance = np.einsum("ij,ij->i", scores, scores)
        else:
            variance = dependence.subset(resample.rows).variances(scores)
        loadings = np.sqrt(problem.n * variance)
        loaded = replace(
            penalty, weights=penalty.weights * np.maximum(loadings, 1e-8 * problem.norm)
        )
        lams = np.array([level * (setting["first"] if step == 0 else 1.0)])
        path = Path(problem, loaded, lams, loaded.solve(problem, lams, EXACT))
        previous, support = support, np.flatnonzero(path.solutions[0, k:])
        eta = problem.index(path.solutions[0])
        settled = rule.post or np.abs(eta - before).max() < 1e-6
        if not len(support) or (step and settled and np.array_equal(previous, support)):
            break
    return path if len(support) else replace(path, lams=np.array([level]))


def refit(design: Design, columns: Ints) -> tuple[Floats, Floats, Floats | None] | None:
    """Fit some columns without a penalty; None under separation.

    Returns the coefficients on design.values and on design.basis and, for least squares, each
    row's influence on those of `columns`. A column that the earlier ones span gets zero.
    """
    values, coef, k = design.values, np.zeros(len(design.scale)), len(design.basis)
    basis, kept = orthonormal(values[columns])
    if design.outcome:
        plain = np.vstack([design.basis * design.n**0.5, values[columns[kept]]]) / np.sqrt(
            design.weights
        )
        best = design.outcome.maximize(plain, design.weights)
        if best is None:
            return None
        coef[columns[kept]] = best[k:]
        return coef, best[:k] * design.n**0.5, None
    directions = np.zeros((len(columns), design.n))
    directions[kept] = np.linalg.solve(basis @ values[columns[kept]].T, basis)
    coef[columns] = directions @ values[0]
    return coef, np.zeros(k), directions * (values[0] - basis @ values[0] @ basis)
