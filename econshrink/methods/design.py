"""The prepared data that every fit, draw and fold works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.columns import FOURTH, MEAN, SCALE, SPREAD, standardize
from ..engine.jit import Floats, Ints, Rough, aligned
from ..engine.vectors import orthonormalize
from ..engine.view import NEGLIGIBLE, Data
from .dependence import Dependence
from .effects import Effects, without_singletons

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

    def in_units(self, target: int, coef: Floats) -> Floats:
        """Convert coefficients on `values` to the data's units."""
        result: Floats = coef * (self.scale[target] / np.where(self.scale > 0, self.scale, np.inf))
        return result

    def unpenalized(self, target: int, coef: Floats, counts: Floats | None = None) -> Floats:
        """The coefficients on U, in the data's units, that go with each row of coef on `values`."""
        result: Floats = self.explained[:, target] - self.in_units(target, coef) @ self.explained.T
        if counts is not None and len(self.basis):
            used = np.flatnonzero(coef.any(axis=0))
            residual = self.values[target] - coef[:, used] @ self.values[used]
            gram = np.array([(self.basis * row) @ self.basis.T for row in counts])
            moment = (residual * counts) @ self.basis.T
            shift = np.linalg.pinv(gram, 1e-12, hermitian=True) @ moment[:, :, None]
            result += self.scale[target] * shift[:, :, 0] @ self.recipe
        return result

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

    def take(self, rows: Ints, dependence: Dependence) -> "Design":
        """Prepare some rows afresh, as if they were the data. Rows may repeat."""
        effects = self.effects.take(rows) if self.effects else None
        if effects and effects.drop_singletons:
            keep = np.flatnonzero(without_singletons(effects.codes))
            if 0 < len(keep) < len(rows):
                rows, effects, dependence = rows[keep], effects.take(keep), dependence.subset(keep)
        root = np.sqrt(self.weights[rows])
        columns = aligned(len(self.columns), len(rows))
        np.divide(self.values[:, rows], root, out=columns[:, : len(rows)])
        always = self.basis[:, rows] / root
        new = prepare(columns, always, root**2, False, dependence, effects, floor=1e-15).design
        return replace(
            new,
            scale=new.scale * self.scale,
            explained=self.explained + self.recipe.T @ new.explained * self.scale,
            recipe=new.recipe @ self.recipe,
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
        columns, rough, facts[FOURTH], scale, explained, basis, recipe, weights, dependence, effects
    )
    return Prepared(design, spread, noise, overlap, lengths, estimates)


def _absorb(
    values: Floats, weights: Floats, effects: Effects, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Absorb in place, zeroing rows of which only error is left. Return mean, sd and effects."""
    mean, before = np.empty(len(values)), np.empty(len(values))
    for j, row in enumerate(values):  # the solver's tolerance is relative, so remove the origin
        mean[j] = row[0] if row[0] == row[-1] and not np.ptp(row) else row.mean()
        row -= mean[j]
        before[j] = row @ row / len(row)
    estimates = effects.absorb(values, weights)
    estimates[:, : effects.levels[0]] += mean[:, None]
    after = np.einsum("ij,ij->i", values, values) / values.shape[1]
    values[after <= tolerance * before + (4 * _EPSILON * mean) ** 2] = 0.0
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
