"""One fit of any penalty, at the level that a rule sets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core.design.resample import Resample
from econshrink.engine.equations import HOMOSKEDASTIC, INDEPENDENT, RULE
from econshrink.engine.plugin import penalty_level

from .fit import Rule
from .penalties import EXACT, Penalty
from .plugin import PlugIn
from .problems import Weighted, pose
from .tuning import Path, Tuner, Tuning, trace


def fit_penalty(
    penalties: Sequence[Penalty], rule: Rule, resample: Resample, target: int
) -> tuple[Path, Tuning | None]:
    """Return a path of one level, and how that was tuned, if it was.

    A plug-in rule is for a likelihood. With least squares, `Lassos` runs it in the engine.
    """
    if isinstance(rule, PlugIn):
        return _likelihood_plugin(rule, penalties[0], resample), None
    if not isinstance(rule, Tuner):
        return trace(penalties[0], resample, target, np.array([rule])), None
    tuning = rule.tune(penalties, resample, target)
    lams = tuning.best.lams[tuning.index :: -10][::-1]  # a few warm starts on the way
    path = trace(tuning.best.penalty, resample, target, lams, exact=True)
    return replace(path, lams=path.lams[-1:], solutions=path.solutions[-1:]), tuning


def unpenalized(path: Path) -> Path:
    """Refit a likelihood on its selection. Under separation, the penalized fit stands."""
    problem, solution = path.problem, path.solutions[0].copy()
    assert isinstance(problem, Weighted)
    k = len(problem.basis)
    support = np.flatnonzero(solution[k:])
    columns = np.vstack([problem.basis, problem.plain(support)])
    refit = problem.outcome.maximize(columns, problem.weights, problem.index(solution))
    if refit is not None:
        solution[np.r_[:k, k + support]] = refit
    return replace(path, solutions=solution[None])


def _likelihood_plugin(rule: PlugIn, penalty: Penalty, resample: Resample) -> Path:
    """The plug-in steps with a likelihood's scores (Belloni, Chernozhukov and Wei, 2016)."""
    problem = pose(resample, 0, penalty.columns)
    assert isinstance(problem, Weighted)
    penalty, outcome, dependence = penalty.on(problem), problem.outcome, resample.design.dependence
    if rule.level == "simulated" or rule.center:
        raise ValueError("level='simulated' and center=True are for least squares only.")
    setting = np.array(rule.setting(dependence, resample.counts, False), RULE)
    free, kind = penalty.weights == 0, setting["loadings"]
    level = penalty_level(setting, problem.n, max(int((~free).sum()), 1))
    X, k, copies = problem.everything, len(problem.basis), resample.times[resample.rows]

    def refitted(support: Ints, eta: Floats) -> Floats:
        """Under separation, the penalized fit's residuals serve."""
        columns = np.vstack([problem.basis, X[support]])
        refit = outcome.maximize(columns, problem.weights, eta)
        return eta if refit is None else outcome.offset + refit @ columns

    strength = np.where(free, np.inf, np.abs(problem.gradient_at_zero()))
    support = np.argsort(-strength)[: rule.initial + free.sum()]
    eta = outcome.offset + problem.null @ problem.basis
    for step in range(rule.max_fits):
        before, eta = eta, refitted(support, eta) if rule.post or step == 0 else eta
        noise = outcome.y - outcome.mean(eta)
        noise = np.sqrt(outcome.variance(eta)) if kind == HOMOSKEDASTIC else noise
        noise *= problem.weights / np.sqrt(copies)
        if kind in (HOMOSKEDASTIC, INDEPENDENT):
            variance = np.einsum("ij,ij,j->i", X, X, noise**2)
        else:
            variance = dependence.subset(resample.rows).variances(X * noise)
        loadings = np.maximum(np.sqrt(problem.n * variance), 1e-8 * problem.unit)
        loaded = replace(penalty, weights=penalty.weights * loadings)
        lams = np.array([level * (setting["first"] if step == 0 else 1.0)])
        path = Path(problem, loaded, lams, loaded.solve(problem, lams, EXACT))
        previous, support = support, np.flatnonzero(path.solutions[0, k:])
        eta = problem.index(path.solutions[0])
        settled = rule.post or np.abs(eta - before).max() < 1e-6
        if free[support].all():
            return replace(path, lams=np.array([level]))
        if step and settled and np.array_equal(previous, support):
            break
    return path
