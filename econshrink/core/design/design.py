"""The prepared data that every fit, draw and fold works on."""

from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.engine.columns import FOURTH, MEAN, SCALE, SPREAD
from econshrink.engine.workspace import Data

from .dependence import Dependence, group_sums
from .effects import Effects, without_singletons
from .families import GAUSSIAN, Family
from .folds import Folding
from .rank import NEGLIGIBLE, VANISHED, net, orthonormal, pseudo_inverse
from .sparse import SparseVariables, standardize_sparse
from .standardize import EPSILON, LAST_DIGITS, absorb, standardize_dense, unpenalized_basis
from .variables import DenseVariables, Variables

OUTCOME = 0  # its place among a design's variables; treatments follow, and then the candidates

_MOST_DUMMIES = 150  # past this, absorbing again in each draw is cheaper than dummies
_CANCELLED = 1e-13  # share of a variable's size that subtracting its equal leaves, by rounding
_ABSORBED = 1e-16  # share of its variance left in an absorbed `always` column, by the solver


@record
class Design:
    """Variables, a row for each, net of the unpenalized part and with mean square one.

    With U the unpenalized columns as given (the intercept first) and root the square root of
    the weights, up to fixed effects:

        variable j as given = explained[:, j] @ U + scale[j] * values[j] / root
        basis = recipe @ U * root
    """

    values: Variables
    names: Sequence[Hashable]  # for messages
    fourth: Floats  # each variable's 4-norm, for the engine's bounds
    scale: Floats  # zero where nothing is left
    explained: Floats
    basis: Floats  # orthonormal
    recipe: Floats
    weights: Floats  # with mean one
    dependence: Dependence
    effects: Effects | None
    folding: Folding  # of the full sample
    centred: bool  # by an intercept or by fixed effects
    source: tuple[Ints, Dependence] | None = None  # after `take`: each row's place in the original
    dummies: int = 0  # rows of the basis that write out fixed effects, in a `countable` design
    raw: Floats | None = None  # if kept: the full sample's variables and `always`, as given

    @property
    def n(self) -> int:
        return len(self.weights)

    @property
    def family(self) -> Family:
        return GAUSSIAN

    @property
    def sparse(self) -> bool:
        return isinstance(self.values, SparseVariables)

    @property
    def absorbed(self) -> int:
        """How many parameters the unpenalized part has."""
        return len(self.basis) - self.dummies + (self.effects.rank if self.effects else 0)

    @cached_property
    def charged(self) -> int:
        """Those that a small-sample factor counts: as in reghdfe, none nested in a cluster."""
        effects, ways = self.effects, self.dependence.groups[:2]
        if effects is None or not len(ways):
            return self.absorbed
        crossing = ~np.any([effects.nested_in(codes) for codes in ways], axis=0)
        return len(self.basis) + (effects.only(crossing).rank if crossing.any() else 1)

    @cached_property
    def nested(self) -> Flags:
        """Which effects lie inside the clusters, and so are drawn whole."""
        assert self.effects
        groups = self.dependence.groups
        return self.effects.nested_in(groups[0] if len(groups) else np.arange(self.n))

    @cached_property
    def nested_by_row(self) -> Floats:
        """Each row's share in those effects' parameters."""
        if self.effects is None or not self.nested.any():
            return np.zeros(self.n)
        return self.effects.only(self.nested).rank_by_row

    @property
    def origin(self) -> tuple[Ints, Dependence]:
        """Each row's place in the full sample, and the dependence there."""
        return self.source or (np.arange(self.n), self.dependence)

    def places_of(self, part: Design) -> Ints:
        """Where the rows of a design that was taken from this one lie in it."""
        if self.source is None:
            return part.origin[0]
        places = np.empty(self.origin[1].n, np.int64)
        places[self.origin[0]] = np.arange(self.n)
        return places[part.origin[0]]

    def named(self, variables: Ints | Flags) -> list[Hashable]:
        return [self.names[j] for j in np.arange(len(self.names))[variables]]

    def given(self, variables: int | Ints | slice) -> Floats:
        """Variables as the user gave them, a column for each."""
        assert self.raw is not None, "The model must read its data with keep_raw=True."
        return self.raw[:, variables][self.origin[0]]

    def data(self, resampled: bool) -> Data:
        """The engine's view. A dense, full sample has no basis left to project out."""
        basis = self.basis if resampled or self.sparse else self.basis[:0]
        arrays = *self.values.storage(resampled), basis, self.weights, self.fourth
        periods = self.dependence.periods
        periods = periods[:0] if self.dependence.consecutive else periods
        # A read-only array, as a worker process may get, would compile the engine a second time.
        writable: Any = (
            np.asarray(each) if each.flags.writeable else np.array(each)
            for each in (*arrays, self.dependence.groups, periods)
        )
        return Data._make((*writable, self.dependence.lags))

    def unit(self, target: int) -> float:
        """One unit of a target's fitted values, in the data's units."""
        return float(self.scale[target])

    def in_units(self, target: int, coef: Floats) -> Floats:
        """Convert coefficients on `values` to the data's units."""
        return np.asarray(coef * (self.unit(target) / np.where(self.scale > 0, self.scale, np.inf)))

    def cleared(self, rows: Floats) -> Floats:
        """Other weighted variables, net of the unpenalized part."""
        if self.effects:
            root = np.sqrt(self.weights)
            self.effects.absorb(rows := rows / root, self.weights)
            rows *= root
        return net(rows, self.basis)

    def restored(self, variables: Ints, unpenalized: Ints) -> Floats:
        """Some variables as they would be if some columns of U had not been projected out."""
        unpenalized = unpenalized[self.recipe[:, unpenalized].any(axis=0)]
        duals = self.recipe[:, unpenalized].T
        sizes = np.linalg.norm(duals, axis=1, keepdims=True)
        columns = np.linalg.pinv(duals / sizes).T / sizes @ self.basis  # net of the rest of U
        parts = self.explained[np.ix_(unpenalized, variables)] / self.scale[variables]
        return np.asarray(self.values[variables] + parts.T @ columns)

    def as_given(self, target: int, residual: Floats) -> Floats:
        """Convert a target's residual to the data's units, without the weights."""
        return np.asarray(residual * self.scale[target] / np.sqrt(self.weights))

    def on_basis(self, target: int, coef: Floats, counts: Floats | None) -> Floats:
        """The basis's least-squares coefficients in each resample, given those on `values`."""
        if counts is None:
            return np.zeros((len(coef), len(self.basis)))
        left = self.values[target] - self.values.combine(coef)
        return self.fit_basis(left, np.atleast_2d(counts))

    def fit_basis(self, residuals: Floats, counts: Floats) -> Floats:
        """Regress each row of residuals on the basis, weighted by its own row of counts."""
        gram = np.array([(self.basis * row) @ self.basis.T for row in counts])
        return (pseudo_inverse(gram) @ ((residuals * counts) @ self.basis.T)[:, :, None])[:, :, 0]

    def unpenalized(self, target: int, coef: Floats, on_basis: Floats) -> Floats:
        """The coefficients on U, in the data's units, given rows of those on values and basis."""
        shift = self.unit(target) * on_basis @ self.recipe
        return self._start(target) - self.in_units(target, coef) @ self.explained.T + shift

    def _start(self, target: int) -> Floats:
        """Those coefficients when all on values and basis are zero."""
        return self.explained[:, target]

    def predicted(self, y: Floats, unpenalized: Floats, coef: Floats) -> Floats:
        """The mean of the outcome y, given coefficients in the data's units."""
        residual = self.scale[0] * self.values[0] - self.values.combine(coef * self.scale)
        return np.asarray(y - residual / np.sqrt(self.weights))  # this covers the fixed effects

    def outcome_effects(self, own: Floats, unpenalized: Floats, coef: Floats) -> Floats:
        """The fixed effects that go with the absorbed columns, given the outcome's `own`."""
        return own

    def loss(self, target: int, coef: Floats, on_basis: Floats, counts: Floats) -> Floats:
        """The sum of squared errors, or deviances, over some rows, for each row of coef."""
        total, y = np.zeros(len(coef)), self.values[target]
        for fits, rows, fitted in self.values.combine_in_blocks(coef, np.flatnonzero(counts > 0)):
            fitted += on_basis[fits] @ self.basis[:, rows]
            total[fits] += self._losses(y, rows, fitted) @ counts[rows]
        return total * self.unit(target) ** 2

    def _losses(self, y: Floats, rows: Ints, fitted: Floats) -> Floats:
        fitted -= y[rows]
        return np.square(fitted, out=fitted)

    def centred_at(self, prior: Floats) -> Self:
        """The design in which coefficients are measured from `prior`, given in the data's units."""
        rest = self.scale[0] * self.values[0] - self.values.combine(prior * self.scale)
        design = self.replaced(np.array([OUTCOME]), rest[None])
        design.explained[:, 0] -= self.explained @ prior
        return design

    def with_outcome(self, y: Floats) -> Self:
        """A copy with another outcome, as given."""
        weighted = y * np.sqrt(self.weights)
        design = self.replaced(np.array([OUTCOME]), self.cleared(weighted[None]))
        design.explained[:, OUTCOME] = self.basis @ weighted @ self.recipe
        return design

    def replaced(self, targets: Ints, values: Floats) -> Self:
        """A copy with other targets, given in the data's units times the root weights."""
        sizes, scale = np.sqrt(np.square(values).mean(axis=1)), self.scale.copy()
        left = sizes > _CANCELLED * scale[targets]
        scale[targets[left]] = sizes[left]
        others = self.values.replaced(targets, values / np.where(left, sizes, np.inf)[:, None])
        return replace(self, values=others, scale=scale, explained=self.explained.copy())

    def least_squares(self) -> Design:
        """The same variables, without any likelihood."""
        return Design(**self._shared())

    def _shared(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Design)}

    def index(self, unpenalized: Floats, coef: Floats) -> Floats:
        """Combine U and the variables as given, up to fixed effects."""
        kept = self.recipe.any(axis=0)
        on_U = (unpenalized + self.explained @ coef)[kept]
        total = np.linalg.solve(self.recipe[:, kept].T, on_U) @ self.basis
        return np.asarray((total + self.values.combine(coef * self.scale)) / np.sqrt(self.weights))

    @cached_property
    def countable(self) -> Self | None:
        """This design, made ready for resamples given as row counts, if that can be done.

        Effects nested in the clusters stay absorbed. The others change from draw to draw, so
        they join the basis as dummies, unless they are too many.
        """
        if self.effects is None:
            return self
        if not self.effects.few(self.nested, _MOST_DUMMIES):
            return None
        dummies = orthonormal(self.effects.dummies(self.nested, self.weights))[0]
        recipe = np.vstack([self.recipe, np.zeros((len(dummies), self.recipe.shape[1]))])
        basis = np.vstack([self.basis, dummies])
        return replace(self, basis=basis, recipe=recipe, dummies=len(dummies))

    def demeaned(self, groups: Ints, counts: Floats) -> Self:
        """This design net of each group's mean in some rows alone. It serves resamples only."""
        root, totals = np.sqrt(self.weights), np.bincount(groups, counts * self.weights)

        def net(rows: Floats) -> Floats:
            means = group_sums(rows * (root * counts), groups) / np.maximum(totals, TINY)
            return np.asarray(rows - means[:, groups] * root)

        values = self.values.replaced(np.arange(len(self.scale)), net(self.values[:]))
        return replace(self, values=values, basis=net(self.basis))

    def only(self, columns: Ints) -> Self:
        """A dense design with fewer variables."""
        return replace(
            self,
            values=self.values.only(columns),
            names=self.named(columns),
            fourth=self.fourth[columns],
            scale=self.scale[columns],
            explained=np.ascontiguousarray(self.explained[:, columns]),
            raw=None,
        )

    def take(self, rows: Ints, dependence: Dependence, factor: Floats | float = 1.0) -> Self:
        """Prepare some rows afresh, with their weights times a factor. Rows may repeat."""
        effects = self.effects.take(rows, self._copies(dependence)) if self.effects else None
        if effects and effects.drop_singletons:
            keep = np.flatnonzero(without_singletons(effects.codes))
            if 0 < len(keep) < len(rows):
                rows, effects, dependence = rows[keep], effects.take(keep), dependence.subset(keep)
                factor = factor[keep] if isinstance(factor, np.ndarray) else factor
        root = np.sqrt(self.weights[rows])
        columns, shift = self.values.unweighted(rows, root)
        always, weights = self.basis[:, rows] / root, root**2 * factor
        new = prepare(columns, self.names, always, weights, dependence, effects, floor=VANISHED)
        return replace(
            self._on(rows),
            values=new.design.values,
            fourth=new.design.fourth,
            scale=new.design.scale * self.scale,
            explained=self.explained + self.recipe.T @ (new.design.explained - shift) * self.scale,
            basis=new.design.basis,
            recipe=new.design.recipe @ self.recipe,
            weights=new.design.weights,
            dependence=dependence,
            effects=effects,
            source=(self.origin[0][rows], self.origin[1]),
            dummies=0,
        )

    def _copies(self, drawn: Dependence) -> Ints | int:
        """Numbers that tell apart the copies of a level, if its cluster is drawn twice."""
        return self.nested[:, None] * drawn.groups[0] if drawn.clustered else 0

    def _on(self, rows: Ints) -> Self:
        """Cut to some rows whatever a subclass holds by row."""
        return self


@record
class Prepared:
    """A design, and what was learnt while making it."""

    design: Design
    spread: Floats  # each variable's standard deviation as given; zero if constant
    noise: Floats  # rounding error in its values as given, relative to what is left of it
    overlap: Floats  # correlations with the leading variables, net of the unpenalized part
    always_spread: Floats  # of each unpenalized column; zero for the intercept, and if redundant
    effects: Floats | None  # each variable's fixed effects, then each unpenalized column's

    def why_empty(self, j: int) -> str:
        """Why nothing is left of a variable."""
        if self.spread[j] == 0:
            return "constant"
        by_always = (self.design.explained[:, j] * self.always_spread).any()
        return "collinear with `always`" if by_always else "absorbed"


def prepare(
    columns: Any,
    names: Sequence[Hashable],
    always: Floats,
    weights: Floats,
    dependence: Dependence,
    effects: Effects | None,
    *,
    intercept: bool = False,
    leading: int = 0,
    floor: float = 0.0,
    raw: Floats | None = None,
    folding: Folding | None = None,
) -> Prepared:
    """Turn a row for each variable, padded or in a CSR matrix, into a design, in place.

    Variances up to `floor` count as zero.
    """
    n = len(weights)
    weights = weights * (n / weights.sum())
    root, estimates = np.sqrt(weights), None
    if effects:
        mean, spread, estimates = absorb(columns[:, :n], weights, effects, NEGLIGIBLE)
        if len(always):
            estimates = np.vstack([estimates, absorb(always, weights, effects, _ABSORBED)[2]])
    center = intercept and not effects
    basis, recipe, lengths = unpenalized_basis(always, root, center)
    values: Variables
    if isinstance(columns, np.ndarray):
        found = standardize_dense(columns, root, basis, center, floor, leading)
        values = DenseVariables(n=n, padded=columns)
    else:
        values, found = standardize_sparse(columns, root, basis, center, floor, leading)
    explained, scale = recipe.T @ found.parts, found.facts[SCALE]
    if center:
        explained[0] += found.facts[MEAN]
    if not effects:
        mean, spread = found.facts[MEAN], found.facts[SPREAD]
    design = Design(
        values=values,
        names=names,
        fourth=found.facts[FOURTH],
        scale=scale,
        explained=explained,
        basis=basis,
        recipe=recipe,
        weights=weights,
        dependence=dependence,
        effects=effects,
        folding=folding or Folding(dependence=dependence),
        centred=intercept,
        raw=raw,
    )
    return Prepared(
        design=design,
        spread=np.where(spread > LAST_DIGITS * np.abs(mean), spread, 0.0),
        noise=EPSILON * np.abs(mean) / np.where(scale > 0, scale, np.inf),
        overlap=found.overlap,
        always_spread=lengths,
        effects=estimates,
    )
