"""The plug-in iteration where the engine cannot run it: a simulated level, and a likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from math import inf, sqrt

import numpy as np

from econshrink.arrays import Flags, Floats
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.engine.equations import HOMOSKEDASTIC, INDEPENDENT, RULE
from econshrink.engine.plugin import LEAST_LOADING, penalty_level

from .batch import RUNAWAY, Batch, far_fewer, inflated_risk
from .equation import Equation
from .likelihoods import LikelihoodProblem
from .penalties import EXACT, Penalty
from .plugin import SETTLED, PlugIn, Setting
from .tuning import Path

type _Rounds[Fit] = Iterator[tuple[Fit, Flags, bool]]  # a fit, its selection, and if it may be last
_MOST_SIMULATIONS = 5  # the level depends so little on the residuals that two usually do


def _until_repeated[Fit](rounds: _Rounds[Fit], most: int) -> tuple[Fit, bool]:
    """Return the first fit that repeats a selection, or else the last, and whether it settled."""
    previous = None
    for number, (fit, selected, steady) in enumerate(rounds, 1):
        settled = steady and previous is not None and np.array_equal(selected, previous)
        if settled or number == most:
            return fit, settled
        previous = selected
    return fit, True


def simulated_setting(sample: Resample, equation: Equation, rule: PlugIn) -> Setting:
    """Alternate between fitting and simulating the level, until the selection repeats."""
    dependence, root, n = sample.design.dependence, equation.root, sample.n
    kind, (c, gamma) = rule.kind(dependence), rule.constants(dependence, sample.counts)

    def rounds() -> _Rounds[Setting]:
        setting = rule.setting(dependence, sample.counts, root)
        while True:
            fit = Batch(sample, [equation], [setting])
            yield setting, fit.union[0], True
            candidates = np.flatnonzero(fit.loadings[0] < np.inf)
            y, scores = sample.values(np.array([equation.target]))[0], sample.values(candidates)
            signs = scores @ y / np.linalg.norm(scores, axis=1)
            if kind != HOMOSKEDASTIC:
                coef = (fit.post_coefficients if rule.post else fit.coefficients)[0, 0, candidates]
                scores *= (y - coef @ scores) / np.sqrt(np.maximum(sample.times, 1))
                scores = scores if kind == INDEPENDENT else dependence.factor(scores)
            largest = rule.largest_score(scores, signs, gamma, n if root else None)
            setting = rule.setting(dependence, sample.counts, root, c * largest / sqrt(n))

    return _until_repeated(rounds(), 1 + (1 if kind == HOMOSKEDASTIC else _MOST_SIMULATIONS))[0]


def likelihood_plugin(
    problem: LikelihoodProblem, penalty: Penalty, rule: PlugIn
) -> tuple[Path, bool, bool]:
    """The plug-in steps with a likelihood's scores (Belloni, Chernozhukov and Wei, 2016).

    Also say whether they settled, and whether they ran away and were started again.
    """
    if rule.level == "simulated" or rule.center:
        raise ValueError("level='simulated' and center=True are for least squares only.")
    sample, outcome, dependence = problem.resample, problem.outcome, problem.design.dependence
    setting, free = rule.setting(dependence, sample.counts, False), penalty.weights == 0
    level = penalty_level(np.array(setting, RULE), problem.n, max(int((~free).sum()), 1))
    k = len(problem.basis)

    def loadings(index: Floats) -> Floats:
        plain, X = setting.loadings == HOMOSKEDASTIC, problem.scored(index)
        noise = np.sqrt(problem.family.variance(index)) if plain else outcome.residual(index)
        noise *= problem.weights / np.sqrt(sample.times[sample.rows])
        if plain or setting.loadings == INDEPENDENT:
            variance = np.einsum("ij,ij,j->i", X, X, noise**2)
        else:
            variance = dependence.subset(sample.rows).variances(X * noise)
        return np.asarray(np.maximum(np.sqrt(problem.n * variance), LEAST_LOADING * problem.unit))

    def fit(source: Floats, lam: float) -> Path:
        loaded, lams = replace(penalty, weights=penalty.weights * loadings(source)), np.array([lam])
        solutions = loaded.solve(problem, lams, EXACT)
        return Path(problem=problem, penalty=loaded, lams=lams, solutions=solutions)

    def rounds(initial: int, first: float) -> _Rounds[Path]:
        after: dict[bytes, Path] = {}  # by support, as selections often go round in a cycle
        strength = np.where(free, np.inf, np.abs(problem.gradient_at_zero()))
        support = np.argsort(-strength)[: initial + free.sum()]
        solution, index = problem.empty, problem.null_index
        for step in count():
            # Under separation there is no refit, and the penalized fit's residuals serve.
            refit = problem.refit(support, solution) if rule.post or step == 0 else None
            if refit is None or not step:
                path = fit(
                    index if refit is None else problem.index(refit),
                    level * (1.0 if step else first),
                )
            else:
                key = support.tobytes()
                path = after[key] = after.get(key) or fit(problem.index(refit), level)
            solution = path.solutions[0]
            before, index, selected = index, problem.index(solution), solution[k:] != 0
            if free[selected].all():  # empty at the full penalty too, so report that one
                yield replace(path, lams=np.array([level])), selected, True
                return
            yield path, selected, rule.post or np.abs(index - before).max() < SETTLED
            support = np.flatnonzero(selected)

    def size(path: Path) -> int:
        return int(np.count_nonzero(path.solutions[0, k:][~free]))

    def risk(path: Path) -> float:
        refit = problem.refit(np.flatnonzero(path.solutions[0, k:]), problem.empty)
        if refit is None or size(path) > CROWDED * problem.n:
            return inf
        deviance = problem.weights @ outcome.deviance(problem.index(refit))
        return inflated_risk(float(deviance), problem.n, size(path), int((~free).sum()))

    found = _until_repeated(rounds(rule.initial, setting.first), rule.max_fits)
    if setting.first == 1 or (~free).sum() <= problem.n or size(found[0]) <= RUNAWAY:
        return *found, False
    cautious = _until_repeated(rounds(0, 1.0), rule.max_fits)
    ran_away = far_fewer(size(cautious[0]), size(found[0])) and risk(cautious[0]) < risk(found[0])
    return *(cautious if ran_away else found), ran_away
