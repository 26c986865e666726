"""One resample as a standardized regression, in the form that makes a path cheapest.

A tall design is reduced to its Gram matrix, and a fold's is the total less its own rows. A wide
one stays as it is, and only a working set is loaded. Many sparse columns are solved as they are. A
likelihood needs the rows themselves.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.resample import SMALL, Resample
from econshrink.core.inference.bootstrap import Separation, Stalled
from econshrink.engine.path import COEF, MOMENT, Response, Tracer, screen
from econshrink.engine.sparse import Columns, solve_sparse
from econshrink.engine.vectors import BLUR
from econshrink.engine.workspace import NEGLIGIBLE


def pose(resample: Resample, target: int, columns: Ints) -> "Problem":
    """The regression of a target on some columns, in the cheapest form."""
    if resample.design.outcome:
        return Weighted(resample, target, columns)
    kind = Crossed if resample.crossable else Scattered if resample.design.sparse else Wide
    return kind(resample, target, columns)


class Problem(ABC):
    """A target, and the candidates that vary in a resample, standardized."""

    norm: float  # the target's root mean square
    complete: bool  # whether to solve on all columns at once

    def __init__(self, resample: Resample, target: int, columns: Ints) -> None:
        self.resample, self.design, self.target = resample, resample.design, target
        self.n = float(resample.times.sum())
        self.unit = self.design.unit(target) or 1.0
        variables = np.concatenate([[target], columns])
        square, with_basis, basis_gram = self._moments(variables)
        # Each variable's coefficients on the basis, which a resample must project out again.
        if len(basis_gram) > 1:
            self._on_basis = np.linalg.pinv(basis_gram, 1e-12, hermitian=True) @ with_basis
        else:
            self._on_basis = with_basis / max(basis_gram.sum(), 1e-300)
        left = square - np.einsum("ij,ij->j", with_basis, self._on_basis)
        rounding = 1e-14 + 0.1 * NEGLIGIBLE * square[1:]
        if sparse := self.design.sparse:  # its squares are differences of larger ones
            rounding += 1e-13 * np.square(sparse.parts[:, columns]).sum(axis=0) / self.design.n
        self.varies: Flags = left[1:] > rounding
        keep = np.concatenate([[True], self.varies])
        self.columns = columns[self.varies]
        # Without an intercept, a constant column has no standard deviation, and so no penalty.
        standard = self.design.standard(resample.counts)[self.columns]
        self.penalized: Flags = standard > 0
        self.scale = np.sqrt(left[keep][1:]) * np.where(self.penalized, standard, 1.0)
        self._with_basis, self._on_basis = with_basis[:, keep], self._on_basis[:, keep]
        self._widest = np.sqrt(square.max())
        self.norm = float(np.sqrt(max(left[0], 1e-28)))

    @property
    def free(self) -> int:
        """Distinct rows less the unpenalized parameters."""
        return len(self.resample.rows) - self.design.absorbed

    def _moments(self, variables: Ints) -> tuple[Floats, Floats, Floats]:
        """The variables' mean squares, their mean products with the basis, and its own."""
        design, counts = self.design, self.resample.counts
        if design.sparse:
            square, with_basis, gram = design.sparse.moments(
                self.resample.times / self.resample.total
            )
            return square[variables], with_basis[:, variables], gram
        if counts is None:
            k = len(design.basis)
            return np.sign(design.scale[variables]), np.zeros((k, len(variables))), np.eye(k)
        share, weighted = (
            counts / self.resample.total,
            design.basis * (counts / self.resample.total),
        )
        square = np.einsum("ij,ij,j->i", design.values, design.values, share)
        return (
            square[variables],
            (weighted @ design.values.T)[:, variables],
            weighted @ design.basis.T,
        )

    def values(self, picks: Any) -> Floats:
        """Some candidates on the rows in use, scaled so that products of rows are mean products."""
        values = self._loaded(self.columns[picks], self._on_basis[:, 1:][:, picks])
        values /= self.scale[picks, None]
        return values

    @cached_property
    def y(self) -> Floats:
        return np.asarray(self._loaded(np.array([self.target]), self._on_basis[:, :1])[0])

    @cached_property
    def _root(self) -> Floats:
        return np.sqrt(self.resample.times[self.resample.rows] / self.resample.total)

    def _loaded(self, variables: Ints, on_basis: Floats) -> Floats:
        values = self.design.values[variables]
        if self.resample.counts is not None:
            values = (values - on_basis.T @ self.design.basis).take(self.resample.rows, axis=1)
        values *= self._root
        return values

    def gram(self, picks: Any, solution: Floats | None = None) -> Floats:
        """The loss's Hessian in some candidates, at a solution where that matters."""
        values = self.values(picks)
        return values @ values.T

    @abstractmethod
    def tracer(self) -> Tracer:
        """A solver with no candidates yet."""

    @abstractmethod
    def load(self, tracer: Tracer, new: Ints) -> slice:
        """Add candidates to the tracer's working set, and return their slots."""

    @abstractmethod
    def gradient(self, tracer: Tracer, coef: Floats) -> Floats:
        """Minus the loss's gradient in all candidates, for each row of coef."""

    def gradient_at_zero(self) -> Floats:
        return np.asarray(self._spread(self.y[None])[0])

    def null_error(self) -> float:
        """The mean squared error, or deviance, without any candidate."""
        return (self.norm * self.unit) ** 2

    def finish(self, coef: Floats, extra: Floats) -> tuple[Floats, Floats]:
        """Convert coefficients to those on design.values, and on design.basis."""
        raw, full = coef / self.scale, np.zeros((len(coef), len(self.design.scale)))
        full[:, self.columns] = raw
        return full, self._on_basis[:, 0] - raw @ self._on_basis[:, 1:].T

    def _spread(self, residuals: Floats) -> Floats:
        """Products of all candidates with residuals that are orthogonal to the basis.

        For one residual they are exact. For several, they are bounds from a quicker pass.
        """
        design, single = self.design, len(residuals) > 1
        full = np.zeros((len(residuals), design.columns.shape[1]), np.float32 if single else float)
        full[:, self.resample.rows] = residuals * self._root
        if not single:
            return np.asarray((full @ design.columns.T)[:, self.columns] / self.scale)
        out = np.empty((len(full), len(design.scale)))
        screen(design.data(True).float32_columns, self.columns, full, out)
        out = out.take(self.columns, axis=1)
        # Rounded away from zero, so that no violation can hide.
        out += np.copysign(BLUR * self._widest * np.linalg.norm(residuals, axis=1)[:, None], out)
        return np.asarray(out / self.scale)


class Crossed(Problem):
    """Least squares on the Gram matrix alone."""

    complete = True

    def __init__(self, resample: Resample, target: int, columns: Ints) -> None:
        super().__init__(resample, target, columns)
        variables, scale = (
            np.concatenate([[target], self.columns]),
            np.concatenate([[1], self.scale]),
        )
        gram = resample.cross[variables].take(variables, axis=1) / resample.total
        if resample.counts is not None:
            gram -= self._with_basis.T @ self._on_basis
        gram /= scale * scale[:, None]
        self._gram, self.moment = gram[1:, 1:], gram[0, 1:]

    def _moments(self, variables: Ints) -> tuple[Floats, Floats, Floats]:
        cross, m, total = self.resample.cross, len(self.design.scale), self.resample.total
        return (
            cross.diagonal()[variables] / total,
            cross[m:, variables] / total,
            cross[m:, m:] / total,
        )

    def gram(self, picks: Any, solution: Floats | None = None) -> Floats:
        return np.asarray(self._gram[picks][:, picks])

    def tracer(self) -> Tracer:
        return Tracer(len(self.columns), self.norm)

    def load(self, tracer: Tracer, new: Ints) -> slice:
        slots = tracer.grow(len(new))
        tracer.gram[slots, slots], tracer.vectors[MOMENT, slots] = self._gram, self.moment
        return slots

    def gradient(self, tracer: Tracer, coef: Floats) -> Floats:
        return np.asarray(self.moment - coef @ self._gram)

    def gradient_at_zero(self) -> Floats:
        return np.asarray(self.moment)


class Wide(Problem):
    """Least squares with too many columns to cross them all."""

    complete = False

    def tracer(self) -> Tracer:
        tracer = Tracer(min(len(self.columns), 3 * len(self.y) + 100, 2000), self.norm, len(self.y))
        tracer.target = self.y
        return tracer

    def load(self, tracer: Tracer, new: Ints) -> slice:
        slots, values = tracer.grow(len(new)), self.values(new)
        tracer.columns[slots, : len(self.y)], tracer.vectors[MOMENT, slots] = (
            values,
            values @ self.y,
        )
        return slots

    def gradient(self, tracer: Tracer, coef: Floats) -> Floats:
        return self._spread(self.y - coef @ tracer.columns[: coef.shape[1], : len(self.y)])


class Scattered(Wide):
    """Least squares on many sparse columns, which stay sparse."""

    def _spread(self, residuals: Floats) -> Floats:
        assert self.design.sparse
        full = np.zeros((self.design.n, len(residuals)))
        full[self.resample.rows] = (residuals * self._root).T
        return np.asarray((self.design.sparse.matrix @ full)[self.columns].T / self.scale)

    def solve(self, l1: Floats, l2: Floats, lams: Floats, tolerance: float) -> Floats:
        """Solve the elastic net without a Gram matrix, whose size would know no bound."""
        sparse, share = self.design.sparse, self.resample.times / self.resample.total
        assert sparse
        parts, weighted = sparse.parts[:, self.columns], self.design.basis * share
        on_basis = (self._on_basis[:, 1:] + parts) / self.scale
        with_basis = (self._with_basis[:, 1:] + weighted @ self.design.basis.T @ parts) / self.scale
        residual = self.design.values[self.target] - self._on_basis[:, 0] @ self.design.basis
        columns = Columns(
            *sparse.entries,
            self.columns,
            1 / self.scale,
            on_basis.T.copy(),
            with_basis.T.copy(),
            share,
        )
        out = solve_sparse(columns, residual * share, l1, l2, lams, tolerance, self.norm)
        if len(out) < len(lams):
            raise Stalled
        return out


class Weighted(Problem):
    """A likelihood. The tracer's first columns are the basis, which cannot be projected out."""

    def __init__(self, resample: Resample, target: int, columns: Ints) -> None:
        super().__init__(resample, target, columns)
        rows, design = resample.rows, self.design
        assert design.outcome
        self.outcome = design.outcome.take(rows)
        self.weights = self._root**2 * design.weights[rows]
        self.basis = design.basis[:, rows] * np.sqrt(design.n / design.weights[rows])
        self.complete = len(self.columns) <= SMALL
        # The solver sees the loss over this unit, so that its curvature is of order one.
        self.unit = 1.0 if self.outcome.binomial else float(self.weights @ self.outcome.y) or 1.0
        self.norm = 1.0

    def plain(self, picks: Any) -> Floats:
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
        outcome, mean = self.outcome, float(self.weights @ self.outcome.y)
        if self.design.centred and len(self.basis) == 1 and not outcome.offset.any():
            odds = (
                mean / (float(self.weights @ (1 - outcome.y)) or 1e-300)
                if outcome.binomial
                else mean
            )
            if 0 < odds < 1e200:
                return np.array([np.log(odds) / self.basis[0, 0]])
        coef = outcome.maximize(self.basis, self.weights)
        if coef is None:
            raise Separation
        return coef

    def tracer(self) -> Tracer:
        outcome, k = self.outcome, len(self.basis)
        response = Response(
            int(not outcome.binomial), outcome.y, self.weights / self.unit, outcome.offset
        )
        tracer = Tracer(k + min(len(self.columns), SMALL), self.norm, len(outcome.y), response)
        slots = tracer.grow(k)
        tracer.columns[slots, : len(outcome.y)], tracer.vectors[COEF, slots] = self.basis, self.null
        return tracer

    def load(self, tracer: Tracer, new: Ints) -> slice:
        slots = tracer.grow(len(new))
        tracer.columns[slots, : len(self.weights)] = self.plain(new)
        return slots

    def gradient(self, tracer: Tracer, coef: Floats) -> Floats:
        eta = self.outcome.offset + coef @ tracer.columns[: coef.shape[1], : len(self.weights)]
        return self._scores(eta)

    def _scores(self, eta: Floats) -> Floats:
        residuals = self.outcome.y - self.outcome.mean(eta)
        return self._spread(residuals * (np.sqrt(self.weights) / self.unit))

    def gradient_at_zero(self) -> Floats:
        return np.asarray(self._scores(self.outcome.offset + self.null[None] @ self.basis)[0])

    def null_error(self) -> float:
        return float(
            self.weights @ self.outcome.deviance(self.outcome.offset + self.null @ self.basis)
        )

    def index(self, solution: Floats) -> Floats:
        k = len(self.basis)
        used = np.flatnonzero(solution[k:])
        return (
            self.outcome.offset + solution[:k] @ self.basis + solution[k:][used] @ self.plain(used)
        )

    def information(self, columns: Floats, solution: Floats) -> Floats:
        """The Hessian in some plain columns at a solution, the basis being free to adjust."""
        root = np.sqrt(self.weights * self.outcome.variance(self.index(solution)) / self.unit)
        values, basis = columns * root, self.basis * root
        values -= values @ np.linalg.pinv(basis) @ basis
        return values @ values.T

    def gram(self, picks: Any, solution: Floats | None = None) -> Floats:
        return (
            super().gram(picks)
            if solution is None
            else self.information(self.plain(picks), solution)
        )

    def finish(self, coef: Floats, extra: Floats) -> tuple[Floats, Floats]:
        full, shift = super().finish(coef, extra)
        return full, shift - self._on_basis[:, 0] + extra * np.sqrt(self.design.n)
