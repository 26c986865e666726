"""The prepared data that every fit, draw and fold works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from econshrink.arrays import AnyFloats, Floats, Ints, aligned
from econshrink.engine.columns import FOURTH, MEAN, SCALE, SPREAD
from econshrink.engine.workspace import NEGLIGIBLE, VANISHED, Data

from .dependence import Dependence
from .effects import Effects, without_singletons
from .families import Outcome
from .sparse import NO_ENTRIES, SparseRows, standardize_sparse
from .standardize import EPSILON, absorb, orthonormal, standardize_dense, unpenalized_basis

_MOST_RIDERS = 150  # past this, absorbing again in each draw is cheaper than dummies


@dataclass(frozen=True, eq=False)
class Design:
    """Variables, a row for each, net of the unpenalized part and with mean square one.

    With U the unpenalized columns as given (the intercept first) and root the square root of
    the weights, up to fixed effects:

        variable j as given = explained[:, j] @ U + scale[j] * values[j] / root
        basis = recipe @ U * root
    """

    columns: Floats  # values, padded for the engine; none if they are sparse
    sparse: SparseRows | None
    fourth: Floats
    scale: Floats  # zero where nothing is left
    explained: Floats
    basis: Floats  # orthonormal
    recipe: Floats
    weights: Floats  # with mean one
    dependence: Dependence
    effects: Effects | None
    centred: bool  # by an intercept or by fixed effects
    outcome: Outcome | None = None  # variable 0 as given, if it has a likelihood
    source: tuple[Ints, Dependence] | None = None  # after `take`: each row's place in the original

    @property
    def n(self) -> int:
        return len(self.weights)

    @property
    def values(self) -> Floats:
        """If sparse, these can be indexed and can multiply a vector, but are no array."""
        return cast(Floats, self.sparse) if self.sparse else self.columns[:, : self.n]

    @property
    def size(self) -> int:
        """About how many numbers a fit goes through."""
        return self.sparse.matrix.nnz + 30 * self.n if self.sparse else self.columns.size

    @cached_property
    def rough(self) -> AnyFloats:
        """The columns in single precision, which pays when there are many passes over them."""
        rough = aligned(len(self.columns), self.n, np.float32)
        rough[:] = self.columns
        return rough

    def combine(self, coef: Floats) -> Floats:
        """Return coef @ values, at the cost of the variables that coef uses."""
        used = np.flatnonzero(np.atleast_2d(coef).any(axis=0))
        if self.sparse:
            return self.sparse.combine(coef[..., used], used)
        if 4 * len(used) > len(self.scale):
            return coef @ self.values
        return coef[..., used] @ self.values[used]

    @property
    def absorbed(self) -> int:
        """How many parameters the unpenalized part has."""
        return len(self.basis) + (self.effects.rank if self.effects else 0)

    def data(self, resampled: bool) -> Data:
        """The engine's view. A dense, full sample has no basis left to project out."""
        rough = self.rough if resampled else np.empty((0, 0), np.float32)
        starts, indices, entries = self.sparse.entries if self.sparse else NO_ENTRIES
        return Data(
            _writable(self.columns),
            _writable(rough),
            _writable(starts),
            _writable(indices),
            _writable(entries),
            _writable(self.basis if resampled or self.sparse else self.basis[:0]),
            _writable(self.weights),
            _writable(self.fourth),
            _writable(self.dependence.groups),
            self.dependence.lags,
        )

    @property
    def origin(self) -> tuple[Ints, Dependence]:
        """Each row's place in the full sample, and the dependence there."""
        return self.source or (np.arange(self.n), self.dependence)

    def unit(self, target: int) -> float:
        """One unit of a target's values in the data's units; a likelihood's index has its own."""
        return 1.0 if self.outcome else float(self.scale[target])

    def in_units(self, target: int, coef: Floats) -> Floats:
        """Convert coefficients on `values` to the data's units."""
        result: Floats = coef * (self.unit(target) / np.where(self.scale > 0, self.scale, np.inf))
        return result

    def on_basis(self, target: int, coef: Floats, counts: Floats | None) -> Floats:
        """The basis's least-squares coefficients in each resample, given those on `values`."""
        if counts is None or not len(self.basis):
            return np.zeros((len(coef), len(self.basis)))
        residual = self.values[target] - self.combine(coef)
        gram = np.array([(self.basis * row) @ self.basis.T for row in counts])
        moment = (residual * counts) @ self.basis.T
        if len(self.basis) == 1:
            return np.asarray(moment / np.maximum(gram[:, 0], 1e-300))
        return np.asarray(
            (np.linalg.pinv(gram, 1e-12, hermitian=True) @ moment[:, :, None])[:, :, 0]
        )

    def residuals(self, target: int, coef: Floats, counts: Floats | None) -> Floats:
        """Every row's residual, for each row of coef, with the basis fitted on that resample."""
        residual: Floats = self.values[target] - self.combine(coef)
        return residual - self.on_basis(target, coef, counts) @ self.basis

    def unpenalized(self, target: int, coef: Floats, on_basis: Floats) -> Floats:
        """The coefficients on U, in the data's units, given rows of those on values and basis."""
        own = self.explained[:, target] * (self.outcome is None)
        shift = self.unit(target) * on_basis @ self.recipe
        result: Floats = own - self.in_units(target, coef) @ self.explained.T + shift
        return result

    def deviance(self, target: int, coef: Floats, on_basis: Floats, counts: Floats) -> Floats:
        """The sum of squared errors, or deviances, over some rows, for each row of coef."""
        if self.sparse:
            errors = (
                self.values[target] - self.combine(b) - a @ self.basis
                for b, a in zip(coef, on_basis, strict=True)
            )
            return np.array([error**2 @ counts * self.unit(target) ** 2 for error in errors])
        used, total = np.flatnonzero(coef.any(axis=0)), np.zeros(len(coef))
        coef, everything = coef[:, used], np.flatnonzero(counts)
        for rows in np.array_split(everything, 1 + len(everything) // 2000):
            fitted = coef @ self.columns[np.ix_(used, rows)] + on_basis @ self.basis[:, rows]
            if self.outcome:
                outcome, weights = self.outcome.take(rows), self.weights[rows]
                total += outcome.deviance(outcome.offset + fitted / np.sqrt(weights)) @ (
                    counts[rows] * weights
                )
            else:
                fitted -= self.values[target, rows]
                total += np.square(fitted, out=fitted) @ counts[rows]
        return total * self.unit(target) ** 2

    def centred_at(self, prior: Floats) -> "Design":
        """The design in which coefficients are measured from `prior`, given in the data's units."""
        if not prior.any():
            return self
        if self.outcome:
            offset = self.outcome.offset + self.index(np.zeros(len(self.explained)), prior)
            return replace(self, outcome=replace(self.outcome, offset=offset))
        rest = self.scale[0] * self.values[0] - self.combine(prior * self.scale)
        design = self.replaced(np.zeros(1, np.int64), rest[None])
        design.explained[:, 0] -= self.explained @ prior
        return design

    def replaced(self, targets: Ints, values: Floats) -> "Design":
        """A copy with other targets, given in the data's units times the root weights."""
        sizes, scale = np.sqrt(np.square(values).mean(axis=1)), self.scale.copy()
        left = sizes > 1e-13 * scale[targets]
        values, scale[targets[left]] = values / np.where(left, sizes, np.inf)[:, None], sizes[left]
        design = replace(self, scale=scale, explained=self.explained.copy())
        if self.sparse:
            return replace(design, sparse=self.sparse.replaced(targets, values))
        columns = aligned(len(scale), self.n)
        columns[:] = self.columns
        columns[targets, : self.n] = values
        return replace(design, columns=columns)

    def fitted(self, coef: Floats, on_basis: Floats) -> Floats:
        """A likelihood's index, given one fit's coefficients on `values` and on the basis."""
        assert self.outcome
        total = self.combine(coef) + on_basis @ self.basis
        return np.asarray(self.outcome.offset + total / np.sqrt(self.weights))

    def reweighted(self, factor: Floats) -> "Design":
        """The least-squares design whose weights are these times a factor."""
        return replace(self, outcome=None).take(np.arange(self.n), self.dependence, factor)

    def standard(self, counts: Floats | None) -> Floats:
        """Each variable's standard deviation over its root mean square: one, if it is centred."""
        if self.centred:
            return np.ones(len(self.scale))
        values = self.local(np.arange(len(self.scale)), counts)
        root = np.sqrt(self.weights * (1 if counts is None else counts))
        square = np.maximum(np.einsum("ij,ij->i", values, values) * (root @ root), 1e-300)
        share: Floats = 1 - (values @ root) ** 2 / square
        return np.sqrt(np.where(share > 1e-13, share, 0.0))

    def index(self, unpenalized: Floats, coef: Floats) -> Floats:
        """Combine U and the variables as given, in a design without fixed effects."""
        kept = self.recipe.any(axis=0)
        on_basis = np.linalg.solve(
            self.recipe[:, kept].T, (unpenalized + self.explained @ coef)[kept]
        )
        total = on_basis @ self.basis + self.combine(coef * self.scale)
        return np.asarray(total / np.sqrt(self.weights))

    def local(self, columns: Ints, counts: Floats | None) -> Floats:
        """Some variables as a resample sees them: times root counts, and net of the basis."""
        values = self.values[columns]
        if counts is not None:
            root = np.sqrt(counts * (self.n / (counts @ self.weights)))
            values *= root
            basis = orthonormal(self.basis * root)[0]
            values -= values @ basis.T @ basis
        return values

    @cached_property
    def countable(self) -> "Design | None":
        """This design, made ready for resamples given as row counts, if that can be done.

        Effects nested in the clusters stay absorbed. The others change from draw to draw, so
        they join the basis as dummies, unless they are too many.
        """
        if self.effects is None:
            return self
        groups = self.dependence.groups
        inner = self.effects.nested_in(groups[0] if len(groups) else np.arange(self.n))
        if not self.effects.few(inner, _MOST_RIDERS):
            return None
        riders = orthonormal(self.effects.dummies(inner, self.weights))[0]
        blank = np.zeros((len(riders), self.recipe.shape[1]))
        return replace(
            self, basis=np.vstack([self.basis, riders]), recipe=np.vstack([self.recipe, blank])
        )

    def only(self, columns: Ints) -> "Design":
        """A dense design with fewer variables."""
        return replace(
            self,
            columns=self.sparse.padded(columns) if self.sparse else self.columns[columns],
            sparse=None,
            fourth=self.fourth[columns],
            scale=self.scale[columns],
            explained=np.ascontiguousarray(self.explained[:, columns]),
        )

    def take(self, rows: Ints, dependence: Dependence, factor: Floats | float = 1.0) -> "Design":
        """Prepare some rows afresh, with their weights times a factor. Rows may repeat."""
        effects = self.effects.take(rows) if self.effects else None
        if effects and effects.drop_singletons:
            keep = np.flatnonzero(without_singletons(effects.codes))
            if 0 < len(keep) < len(rows):
                rows, effects, dependence = rows[keep], effects.take(keep), dependence.subset(keep)
        root = np.sqrt(self.weights[rows])
        if self.sparse:
            columns, shift = (
                self.sparse.matrix[:, rows].multiply(1 / root).tocsr(),
                self.sparse.parts,
            )
        else:
            columns, shift = aligned(len(self.columns), len(rows)), np.zeros(1)
            for old, line in zip(self.values, columns[:, : len(rows)], strict=True):
                np.divide(old[rows], root, out=line)
        always = self.basis[:, rows] / root
        weights = root**2 * factor
        new = prepare(columns, always, weights, False, dependence, effects, floor=VANISHED).design
        return replace(
            new,
            scale=new.scale * self.scale,
            explained=self.explained + self.recipe.T @ (new.explained - shift) * self.scale,
            recipe=new.recipe @ self.recipe,
            centred=self.centred,
            outcome=self.outcome.take(rows) if self.outcome else None,
            source=(self.origin[0][rows], self.origin[1]),
        )


def _writable(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only array, as a worker process may get, would compile the engine a second time."""
    return np.asarray(array) if array.flags.writeable else np.array(array)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A design, and what was learnt while making it."""

    design: Design
    spread: Floats  # each variable's standard deviation as given; zero if constant
    noise: Floats  # rounding error in its values as given, relative to what is left of it
    overlap: Floats  # correlations with the leading variables, net of the unpenalized part
    always_spread: Floats  # of each unpenalized column; zero for the intercept, and if redundant
    effects: Floats | None  # each variable's fixed effects, then each unpenalized column's


def prepare(
    columns: Any,
    always: Floats,
    weights: Floats,
    intercept: bool,
    dependence: Dependence,
    effects: Effects | None,
    *,
    leading: int = 0,
    floor: float = 0.0,
) -> Prepared:
    """Turn a row for each variable, padded or in a CSR matrix, into a design, in place.

    Variances up to `floor` count as zero.
    """
    n, sparse = len(weights), None
    weights = weights * (n / weights.sum())
    root, estimates = np.sqrt(weights), None
    if effects:
        mean, spread, estimates = absorb(columns[:, :n], weights, effects, NEGLIGIBLE)
        if len(always):
            estimates = np.vstack([estimates, absorb(always, weights, effects, 1e-16)[2]])
    center = intercept and not effects
    basis, recipe, lengths = unpenalized_basis(always, root, center)

    if isinstance(columns, np.ndarray):
        facts, parts, overlap = standardize_dense(columns, root, basis, center, floor, leading)
    else:
        sparse, (facts, parts, overlap) = standardize_sparse(
            columns, root, basis, center, floor, leading
        )
        columns = aligned(0, n)
    explained = recipe.T @ parts
    if center:
        explained[0] += facts[MEAN]
    if not effects:
        mean, spread = facts[MEAN], facts[SPREAD]
    scale = facts[SCALE]
    noise = EPSILON * np.abs(mean) / np.where(scale > 0, scale, np.inf)
    spread = np.where(spread > 4 * EPSILON * np.abs(mean), spread, 0.0)
    design = Design(
        columns,
        sparse,
        facts[FOURTH],
        scale,
        explained,
        basis,
        recipe,
        weights,
        dependence,
        effects,
        intercept,
    )
    return Prepared(design, spread, noise, overlap, lengths, estimates)
