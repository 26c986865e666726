"""The prepared data that every fit, draw and fold works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.columns import FOURTH, MEAN, SCALE, SPREAD, standardize
from ..engine.jit import Floats, Ints, Rough, aligned
from ..engine.vectors import orthonormalize
from ..engine.view import NEGLIGIBLE, VANISHED, Data
from .dependence import Dependence
from .effects import Effects, without_singletons
from .families import Outcome

_EPSILON = float(np.finfo(float).eps)
_MOST_RIDERS = 150  # past this, absorbing again in each draw is cheaper than dummies


@dataclass(frozen=True, eq=False)
class Design:
    """Variables, a row for each, net of the unpenalized part and with mean square one.

    With U the unpenalized columns as given (the intercept first) and root the square root of
    the weights, up to fixed effects:

        variable j as given = explained[:, j] @ U + scale[j] * values[j] / root
        basis = recipe @ U * root
    """

    columns: Floats  # values, padded for the engine
    rough: Rough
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
        return self.columns[:, : self.n]

    @property
    def absorbed(self) -> int:
        """How many parameters the unpenalized part has."""
        return len(self.basis) + (self.effects.rank if self.effects else 0)

    def data(self, resampled: bool) -> Data:
        """The engine's view. The full sample has no basis left to project out."""
        return Data(
            _writable(self.columns),
            _writable(self.rough),
            _writable(self.basis if resampled else self.basis[:0]),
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
        used = np.flatnonzero(coef.any(axis=0))
        residual = self.values[target] - coef[:, used] @ self.values[used]
        gram = np.array([(self.basis * row) @ self.basis.T for row in counts])
        moment = (residual * counts) @ self.basis.T
        if len(self.basis) == 1:
            return np.asarray(moment / np.maximum(gram[:, 0], 1e-300))
        return np.asarray(
            (np.linalg.pinv(gram, 1e-12, hermitian=True) @ moment[:, :, None])[:, :, 0]
        )

    def residuals(self, target: int, coef: Floats, counts: Floats | None) -> Floats:
        """Every row's residual, for each row of coef, with the basis fitted on that resample."""
        used = np.flatnonzero(coef.any(axis=0))
        residual: Floats = self.values[target] - coef[:, used] @ self.values[used]
        return residual - self.on_basis(target, coef, counts) @ self.basis

    def unpenalized(self, target: int, coef: Floats, on_basis: Floats) -> Floats:
        """The coefficients on U, in the data's units, given rows of those on values and basis."""
        own = self.explained[:, target] * (self.outcome is None)
        shift = self.unit(target) * on_basis @ self.recipe
        result: Floats = own - self.in_units(target, coef) @ self.explained.T + shift
        return result

    def deviance(self, target: int, coef: Floats, on_basis: Floats, counts: Floats) -> Floats:
        """The sum of squared errors, or deviances, over some rows, for each row of coef."""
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
        rest = self.scale[0] * self.values[0] - (prior * self.scale) @ self.values
        design = self.replaced(np.zeros(1, np.int64), rest[None])
        design.explained[:, 0] -= self.explained @ prior
        return design

    def replaced(self, targets: Ints, values: Floats) -> "Design":
        """A copy with other targets, given in the data's units times the root weights."""
        design = self.only(np.arange(len(self.scale)))
        for j, row in zip(targets, values, strict=True):
            size = np.sqrt(row @ row / self.n)
            size = size if size > 1e-13 * self.scale[j] else np.inf  # nothing is left
            design.values[j] = design.rough[j, : self.n] = row / size
            design.scale[j] = self.scale[j] if size == np.inf else size
        return design

    def fitted(self, coef: Floats, on_basis: Floats) -> Floats:
        """A likelihood's index, given one fit's coefficients on `values` and on the basis."""
        assert self.outcome
        used = np.flatnonzero(coef)
        total = coef[used] @ self.values[used] + on_basis @ self.basis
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
        used, kept = np.flatnonzero(coef), self.recipe.any(axis=0)
        on_basis = np.linalg.solve(
            self.recipe[:, kept].T, (unpenalized + self.explained @ coef)[kept]
        )
        total = on_basis @ self.basis + (coef * self.scale)[used] @ self.values[used]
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
        """The same design with fewer variables."""
        return replace(
            self,
            columns=self.columns[columns],
            rough=self.rough[columns],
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
        columns = aligned(len(self.columns), len(rows))
        for old, line in zip(self.values, columns[:, : len(rows)], strict=True):
            np.divide(old[rows], root, out=line)
        always = self.basis[:, rows] / root
        weights = root**2 * factor
        new = prepare(columns, always, weights, False, dependence, effects, floor=VANISHED).design
        return replace(
            new,
            scale=new.scale * self.scale,
            explained=self.explained + self.recipe.T @ new.explained * self.scale,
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


def orthonormal(rows: Floats) -> tuple[Floats, Ints]:
    """Overwrite rows with an orthonormal basis of them; also say which were independent."""
    kept = np.empty(len(rows), np.int64)
    rank = orthonormalize(rows, rows.shape[1], kept)
    return rows[:rank], kept[:rank]


def prepare(
    columns: Floats,
    always: Floats,
    weights: Floats,
    intercept: bool,
    dependence: Dependence,
    effects: Effects | None,
    *,
    leading: int = 0,
    floor: float = 0.0,
) -> Prepared:
    """Turn padded raw columns into a design, in place. Variances up to `floor` count as zero."""
    m, n = len(columns), len(weights)
    weights = weights * (n / weights.sum())
    root, estimates = np.sqrt(weights), None
    if effects:
        mean, spread, estimates = _absorb(columns[:, :n], weights, effects, NEGLIGIBLE)
        if len(always):
            estimates = np.vstack([estimates, _absorb(always, weights, effects, 1e-16)[2]])
    center = intercept and not effects
    basis, recipe, lengths = _basis(always, root, center)

    facts, parts = np.empty((4, m)), np.empty((len(basis), m))
    rough, overlap = aligned(m, n, np.float32), np.empty((leading, m))
    standardize(columns, rough, root, basis, center, floor, facts, parts, overlap)
    explained = recipe.T @ parts
    if center:
        explained[0] += facts[MEAN]
    if not effects:
        mean, spread = facts[MEAN], facts[SPREAD]
    scale = facts[SCALE]
    noise = _EPSILON * np.abs(mean) / np.where(scale > 0, scale, np.inf)
    spread = np.where(spread > 4 * _EPSILON * np.abs(mean), spread, 0.0)
    design = Design(
        columns,
        rough,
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


def _absorb(
    values: Floats, weights: Floats, effects: Effects, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Absorb in place, zeroing rows of which only error is left. Return mean, sd and effects."""
    mean, before = np.empty(len(values)), np.empty(len(values))
    head = values[:, :50]  # fractions that single precision holds exactly were stored in it
    with np.errstate(over="ignore"):
        single = (head == head.astype(np.float32)).all(axis=1) & (head % 2**-10 != 0).any(axis=1)
    rounding = np.where(single, np.finfo(np.float32).eps, 4 * _EPSILON)
    for j, row in enumerate(values):  # the solver's tolerance is relative, so remove the origin
        mean[j] = row[0] if row[0] == row[-1] and not np.ptp(row) else row.mean()
        row -= mean[j]
        before[j] = row @ row / len(row)
    estimates = effects.absorb(values, weights)
    estimates[:, : effects.levels[0]] += mean[:, None]
    after = np.einsum("ij,ij->i", values, values) / values.shape[1]
    values[after <= tolerance * before + rounding**2 * (mean**2 + before)] = 0.0
    return mean, np.sqrt(before), estimates


def _basis(always: Floats, root: Floats, intercept: bool) -> tuple[Floats, Floats, Floats]:
    """Return an orthonormal basis of the unpenalized columns, its recipe, and their spreads."""
    n = len(root)
    if not len(always):
        k = int(intercept)
        return root[None][:k] / n**0.5, np.full((k, k), n**-0.5), np.zeros(k)
    mean = np.zeros(len(always))
    if intercept:
        mean = always[:, 0] + (always - always[:, :1]) @ root**2 / n
        always = always - mean[:, None]
        always[np.abs(always).max(axis=1) <= 8 * _EPSILON * np.abs(mean)] = 0.0
        always, mean = np.vstack([np.ones(n), always]), np.r_[0.0, mean]
    weighted = np.multiply(always, root, order="C")
    basis, kept = orthonormal(weighted.copy())
    recipe = np.zeros((len(kept), len(always)))
    triangle = np.tril(weighted[kept] @ basis.T)
    size = np.abs(triangle).max(axis=1, initial=0.0)
    recipe[:, kept] = np.linalg.inv(triangle / size[:, None]) / size
    recipe[:, 0] -= recipe @ mean
    spread = np.zeros(len(always))
    spread[kept[int(intercept) :]] = size[int(intercept) :]
    return basis, recipe, spread
