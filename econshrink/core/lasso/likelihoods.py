"""A logit or Poisson regression as a problem, with or without fixed effects."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.families import Outcome
from econshrink.core.design.likelihood import LikelihoodDesign
from econshrink.core.design.profile import SETTLED
from econshrink.core.design.resample import SMALL, Resample
from econshrink.core.design.variables import Picks
from econshrink.engine.path import COEF, Response, Tracer
from econshrink.errors import Separation, Stalled

from .problems import Problem

SEPARATED = (
    "Separation: columns without a penalty (the intercept, `always`, those of weight zero, or all "
    "if lam is zero) predict some outcomes perfectly, so their coefficients would be infinite. "
    "Penalize those columns, or drop them and the rows that they predict."
)
_REMEMBERED = 8  # indexes, each as long as the data
_FOR_LOADINGS = 1e-5  # tolerance for the columns in a plug-in's scores


class LikelihoodProblem(Problem):
    """A likelihood. The tracer's first columns are the basis, which cannot be projected out."""

    def __init__(self, resample: Resample, target: int, columns: Ints, outcome: Outcome) -> None:
        super().__init__(resample, target, columns)
        rows, design = resample.rows, self.design
        self.outcome, self.family = outcome.take(rows), outcome.family
        self.weights = self._root**2 * design.weights[rows]
        self.basis = design.basis[:, rows] * np.sqrt(design.n / design.weights[rows])
        self.complete = len(self.columns) <= SMALL
        # The solver sees the loss over this unit, so that its curvature is of order one.
        self.unit = self.family.typical(float(self.weights @ self.outcome.y))[1]
        self.norm = 1.0
        self._refits: dict[bytes, Floats | None] = {}

    def plain(self, picks: Picks) -> Floats:
        """Some standardized candidates, without weights."""
        if "everything" in vars(self):
            return np.asarray(self.everything[picks])
        values = self.values(picks)
        values /= np.sqrt(self.weights)
        return values

    @cached_property
    def everything(self) -> Floats:
        """All of them, kept for a problem that is solved again and again."""
        return self.plain(slice(None))

    @cached_property
    def null(self) -> Floats:
        """The coefficients of the basis alone."""
        outcome, intercept_alone = self.outcome, self.design.centred and len(self.basis) == 1
        if intercept_alone and outcome.events and not outcome.offset.any():
            return self.family.link(self.weights[None] @ outcome.y) / float(self.basis[0, 0])
        coef = outcome.maximize(self.basis, self.weights)
        if coef is None:
            raise Separation(SEPARATED)
        return coef

    @property
    def empty(self) -> Floats:
        """The solution without any candidate."""
        return np.concatenate([self.null, np.zeros(len(self.columns))])

    @cached_property
    def null_index(self) -> Floats:
        return self.index(self.empty)

    @property
    def response(self) -> Response:
        outcome = self.outcome
        return Response(self.family.code, outcome.y, self.weights / self.unit, outcome.offset)

    @property
    def shape(self) -> tuple[int, float, int]:
        """A tracer's first capacity, its norm and its rows."""
        return len(self.basis) + min(len(self.columns), SMALL), self.norm, len(self.weights)

    def tracer(self) -> Tracer:
        return self._started(Tracer(*self.shape, self.response))

    def _started(self, tracer: Tracer) -> Tracer:
        slots = tracer.grow(len(self.basis))
        tracer.columns[slots, : tracer.n], tracer.vectors[COEF, slots] = self.basis, self.null
        return tracer

    def separates(self, columns: Floats) -> bool:
        """Whether the basis and some plain columns predict any outcome perfectly."""
        return self.outcome.maximize(np.vstack([self.basis, columns]), self.weights) is None

    def require_maximum(self, free: Flags) -> None:
        """Refuse candidates that separate the outcome, and have no penalty."""
        if self.refit(np.flatnonzero(free), self.empty) is None:
            raise Separation(SEPARATED)

    def scored(self, index: Floats) -> Floats:
        """What multiplies the residuals at an index, in each candidate's score."""
        return self.everything

    def load(self, tracer: Tracer, new: Ints) -> slice:
        slots = tracer.grow(len(new))
        tracer.columns[slots, : len(self.weights)] = self.plain(new)
        return slots

    def gradient(self, tracer: Tracer, coef: Floats) -> Floats:
        eta = self.outcome.offset + coef @ tracer.columns[: coef.shape[1], : len(self.weights)]
        return self._scores(eta)

    def _scores(self, eta: Floats) -> Floats:
        residuals = self.outcome.residual(eta)
        return self._spread(residuals * (np.sqrt(self.weights) / self.unit))

    def gradient_at_zero(self) -> Floats:
        return np.asarray(self._scores(self.null_index[None])[0])

    def null_error(self) -> float:
        return float(self.weights @ self.outcome.deviance(self.null_index))

    def misfit(self, error: Floats) -> Floats:
        return error

    def index(self, solution: Floats) -> Floats:
        k = len(self.basis)
        used = np.flatnonzero(solution[k:])
        candidates = solution[k:][used] @ self.plain(used)
        return self.outcome.offset + solution[:k] @ self.basis + candidates

    def refit(self, support: Ints, start: Floats) -> Floats | None:
        """The solution on some candidates with no penalty; None if they separate the outcome.

        `start` is a solution that uses no others.
        """
        if (key := np.sort(support).tobytes()) not in self._refits:
            self._refits[key] = self._refit(support, start)
        return self._refits[key]

    def _refit(self, support: Ints, start: Floats) -> Floats | None:
        k, columns = len(self.basis), np.vstack([self.basis, self.plain(support)])
        if (coef := self.outcome.maximize(columns, self.weights, self.index(start))) is None:
            return None
        solution = np.zeros(k + len(self.columns))
        solution[np.r_[:k, k + support]] = coef
        return solution

    def information(self, columns: Floats, solution: Floats) -> Floats:
        """The Hessian in some plain columns at a solution, the basis being free to adjust."""
        root = np.sqrt(self.weights * self.family.variance(self.index(solution)) / self.unit)
        values, basis = columns * root, self.basis * root
        values -= values @ np.linalg.pinv(basis) @ basis
        return values @ values.T

    def gram(self, picks: Picks, solution: Floats | None = None) -> Floats:
        if solution is None:
            return super().gram(picks)
        return self.information(self.plain(picks), solution)

    def finish(self, coef: Floats, extra: Floats) -> tuple[Floats, Floats]:
        full, shift = super().finish(coef, extra)
        return full, shift - self._on_basis[:, 0] + extra * np.sqrt(self.design.n)


class AbsorbedProblem(LikelihoodProblem):
    """A likelihood with fixed effects. A solution leaves them out: they are the best, given it."""

    def __init__(self, resample: Resample, target: int, columns: Ints) -> None:
        design = resample.design
        assert isinstance(design, LikelihoodDesign)
        self.profile = design.profile
        if resample.counts is not None:  # a fold may leave a level without events
            used = resample.times > 0
            used[used] = design.profile.on(used).informative(design.plain(columns[:0])[:, used])
            if not used.any():
                raise Separation(SEPARATED)
            resample = resample.within(used)
            weights = (design.weights * resample.times)[used]
            self.profile = replace(design.profile.on(used), weights=weights)
        super().__init__(resample, target, columns, design.outcome)
        self.complete, self._indexes = False, dict[bytes, Floats]()

    def remember(self, solution: Floats, index: Floats) -> None:
        self._indexes[(solution + 0.0).tobytes()] = index
        if len(self._indexes) > _REMEMBERED:
            del self._indexes[next(iter(self._indexes))]

    @cached_property
    def null(self) -> Floats:
        coef, index = self.profile.maximize(self.basis)
        self.remember(np.r_[coef, np.zeros(len(self.columns))], index)
        return coef

    def index(self, solution: Floats) -> Floats:
        if (index := self._indexes.get((solution + 0.0).tobytes())) is None:
            linear = super().index(solution) - self.outcome.offset
            self.remember(solution, index := self.profile.best(self.profile.null + linear))
        return index

    def tracer(self) -> Tracer:
        return self._started(_Absorbing(self))

    def load(self, tracer: Tracer, new: Ints) -> slice:
        assert isinstance(tracer, _Absorbing)
        tracer.places = np.r_[tracer.places, len(self.basis) + new]
        return super().load(tracer, new)

    def gradient(self, tracer: Tracer, coef: Floats) -> Floats:
        assert isinstance(tracer, _Absorbing)
        return np.vstack([self._scores(index[None]) for index in tracer.indexes])

    def separates(self, columns: Floats) -> bool:
        return not self.profile.informative(np.vstack([self.basis, columns])).all()

    def _refit(self, support: Ints, start: Floats) -> Floats | None:
        k, solution = len(self.basis), start.copy()
        if len(support) and self.separates(self.plain(support)):
            return None
        columns = np.vstack([self.basis, self.plain(support)])
        change, index = self.profile.maximize(columns, self.index(start))
        solution[np.r_[:k, k + support]] += change
        self.remember(solution, index)
        return solution

    def scored(self, index: Floats) -> Floats:
        """The effects adjust to any change in a coefficient, so they take its score with them."""
        self.profile.centre(self.everything, index, _FOR_LOADINGS)
        return self.everything

    def information(self, columns: Floats, solution: Floats) -> Floats:
        self.profile.centre(columns := columns.copy(), self.index(solution))
        self.profile.centre(self.basis, self.index(solution))
        return super().information(columns, solution)


class _Absorbing(Tracer):
    """Takes turns with the fixed effects, which the solver sees as an offset."""

    def __init__(self, problem: AbsorbedProblem) -> None:
        self.problem, self.index, self.centred = problem, problem.null_index, 0
        self.indexes: list[Floats] = []  # of the last run's fits
        self.places = np.arange(len(problem.basis))  # of its columns, in a solution
        self.offset = np.empty(len(self.index))
        super().__init__(*problem.shape, problem.response._replace(offset=self.offset))

    def run(self, lams: Floats, root: bool, tolerance: float) -> tuple[Floats, Floats]:
        profile, columns = self.problem.profile, self.columns[: self.size, : self.n]
        profile.centre(columns[self.centred :], self.index)
        self.centred, self.indexes, out = self.size, [], np.zeros((len(lams), self.size))
        coef = self.vectors[COEF, : self.size].copy()
        for k, lam in enumerate(lams):
            if self.size:
                solve, enough = partial(self._given, lam, tolerance), max(tolerance, SETTLED)
                coef, self.index = profile.alternate(columns, coef, self.index, solve, enough)
            out[k] = coef
            self.indexes.append(self.index)
        if len(self.places) == self.size:  # as ridge loads combinations of the candidates
            solution = self.problem.empty
            solution[self.places] = coef
            self.problem.remember(solution, self.index)
        return out, np.ones(len(lams))

    def _given(self, lam: float, tolerance: float, index: Floats, coef: Floats) -> Floats:
        self.offset[:], self.informed[0] = index - coef @ self.columns[: self.size, : self.n], 0
        for found in super().run(np.array([lam]), False, tolerance)[0]:
            return np.asarray(found)
        raise Stalled
