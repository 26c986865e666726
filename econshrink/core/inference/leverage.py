"""The hat matrix H of a regression, seen one part at a time: a cluster, a period or a row."""

from functools import cached_property

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core.design.dependence import group_sums, recode, rows_of
from econshrink.core.design.design import Design
from econshrink.core.design.effects import Effects
from econshrink.core.design.rank import NEGLIGIBLE, orthonormal, squares

from .regression import Regression

MOST_DUMMIES = 1000  # of the fixed effects that are ever written out
_QUICK, _TO_ABSORB = 5e7, 64  # multiplications that a default spends on them; and those for a value
_STIFF = 1e-6  # one less a leverage, below which that subtraction has lost too many digits
_SAFE = 0.98  # a block of H whose squares add up to less has no leverage near one
# Below these, what the other parts hold of a direction is rounding error. That of a single row is
# exact to the last digits; the solver for several effects, or a cluster's raw trend, leaves more.
_ROW_ROUNDING, _ROUNDING = 1e-24, 1e-18
_MOST_CROSSING = 0.9  # the approximate leverage of large effects can pass one; the true one cannot
_BLOCK = 50_000  # values solved for at once, which keeps them in the cache

type _Stiff = list[tuple[int, Ints, Floats]]  # a part, its rows, and directions in them


def _inverse(left: Floats, skipped: Flags, power: float) -> Floats:
    return np.asarray(~skipped / np.where(skipped, 1.0, left) ** power)


def _through(q: Floats, block: Floats, right: Floats, power: float) -> Floats:
    """Multiply by (I - q q')^-power, for a stack of them. `block` is the smaller of q's squares."""
    size, k = q.shape[1:]
    if power == 1 and size <= k:
        return np.asarray(np.linalg.solve(np.eye(size) - block, right), float)
    if power == 1:  # Woodbury's identity keeps the system small
        return np.asarray(right + q @ np.linalg.solve(np.eye(k) - block, q.mT @ right))
    leverages, turn = np.linalg.eigh(block)
    gains = np.expm1(-power * np.log1p(-leverages))
    if size > k:
        gains, turn = gains / np.maximum(leverages, NEGLIGIBLE), q @ turn
    return np.asarray(right + turn @ (gains[:, :, None] * (turn.mT @ right)))


def quick_dummies(n: int) -> int:
    """How many dummies cost about as much as a small fit."""
    return int((_TO_ABSORB**2 / 4 + _QUICK / n) ** 0.5 - _TO_ABSORB / 2)


@record
class Hat:
    """Effects nested in the parts drop out with them. Of single rows' effects, one is known."""

    weights: Floats
    effects: Effects | None
    codes: Ints | None  # None for single rows
    bases: tuple[Floats, ...]
    inner: Flags  # those effects
    complete: bool  # whether the dummies of the others are among the bases

    @classmethod
    def of(cls, fit: Regression, codes: Ints | None, most_dummies: int) -> Hat:
        return cls.on(fit.design, fit.bases, codes, most_dummies)

    @classmethod
    def on(
        cls, design: Design, own: tuple[Floats, ...], codes: Ints | None, most_dummies: int
    ) -> Hat:
        """That of some bases, and of the design's unpenalized part."""
        effects = design.effects
        bases, inner, complete = [design.basis, *own], np.zeros(0, bool), True
        if effects:
            largest = np.arange(len(effects.levels)) == effects.levels.argmax()
            inner = largest if codes is None else effects.nested_in(codes)
            if complete := effects.few(inner, most_dummies):
                bases.append(orthonormal(effects.dummies(inner, design.weights))[0])
        return cls(
            weights=design.weights,
            effects=effects,
            codes=codes,
            bases=tuple(bases),
            inner=inner,
            complete=complete,
        )

    def unseen(self, design: Design) -> float:
        """The factor that its design's effects outside `bases` would put on `undo`, on average."""
        if self.effects is None or self.complete:
            return 1.0
        inner = self.effects.only(self.inner).rank if self.inner.any() else 0
        return 1 + (self.effects.rank - inner) / (design.n - design.absorbed)

    def sums(self, rows: Floats) -> Floats:
        """Add up each row of a matrix within the parts."""
        return rows if self.codes is None else group_sums(rows, self.codes)

    def at(self, rows: Ints) -> Floats:
        """Some rows' coordinates, a column for each: H is the inner product of those."""
        return np.concatenate([basis.take(rows, axis=1) for basis in self.bases])

    @cached_property
    def _levels(self) -> tuple[Ints, Floats]:
        """Each row's level of the largest inner effect, and its share of that level's weight."""
        effects, weights = self.effects, self.weights
        if effects is None or not self.inner.any():
            return np.zeros(len(weights), np.int64), np.zeros(len(weights))
        level = effects.codes[np.argmax(effects.levels * self.inner)]
        return level, weights / np.bincount(level, weights)[level]

    def loads(self, vectors: Floats, parts: Ints) -> Floats:
        """The coordinates of each vector's piece in each part, by part, coordinate and vector."""
        if self.codes is None:
            where, (level, share) = self.at(parts), self._levels
            if self.inner.any():
                same = np.unique(level[parts])[:, None] == level[parts]
                where = np.vstack([where, same * np.sqrt(share[parts])])
            return np.asarray(where.T[:, :, None] * vectors.T[parts, None])
        order, starts, sizes = self._runs
        rows = order[rows_of(starts, parts)[0]]
        where, first = self.at(rows), sizes[parts].cumsum() - sizes[parts]
        each = [np.add.reduceat(where * vector[rows], first, axis=1) for vector in vectors]
        return np.array(each).T

    @cached_property
    def _runs(self) -> tuple[Ints, Ints, Ints]:
        """The rows in the order of their parts, the parts' starts and then n, and their sizes."""
        assert self.codes is not None
        sizes = np.bincount(self.codes)
        return np.argsort(self.codes, kind="stable"), np.r_[0, sizes.cumsum()], sizes

    def undo(self, directions: Floats, orthogonal: bool, power: float = 1) -> tuple[Floats, Floats]:
        """Multiply each part g of the directions by the inverse of I - H_gg, or by a power of it.

        Its product with the residual is then how far a coefficient falls without g. Also give, by
        coefficient and part, the share that nothing else identifies. Directions that are not
        `orthogonal` to the controls say nothing of that, and pass over what one part alone holds.
        """
        size = np.sqrt(squares(directions))[:, None]
        unit = directions / size
        solved, stiff = (self._rows if self.codes is None else self._clusters)(unit, power)
        lost = np.zeros((len(unit), unit.shape[1] if self.codes is None else self.codes.max() + 1))
        for part, rows, vectors in stiff if orthogonal else ():
            left, vectors = self._held_elsewhere(rows, vectors)
            loads = unit[:, rows] @ vectors.T
            lost[:, part] = loads**2 @ (left < NEGLIGIBLE)
            solved[:, rows] += loads * _inverse(left, left <= self._rounding, power) @ vectors
        return solved * size, lost

    @property
    def _rounding(self) -> float:
        return _ROW_ROUNDING if self.codes is None and len(self.inner) < 2 else _ROUNDING

    def _rows(self, unit: Floats, power: float) -> tuple[Floats, _Stiff]:
        """Solve, but for the directions with a leverage of nearly one. List those that matter."""
        free = 1 - self._levels[1] - sum(squares(basis.T) for basis in self.bases)
        stiff = np.flatnonzero(free < _STIFF)
        matter = stiff[(unit[:, stiff] ** 2 > self._rounding).any(axis=0)]
        solved = unit * _inverse(free, free < _STIFF, power)
        return solved, [(i, np.array([i]), np.ones((1, 1))) for i in matter]

    def _clusters(self, unit: Floats, power: float) -> tuple[Floats, _Stiff]:
        """The same, for clusters of one size at a time."""
        (order, starts, sizes), k = self._runs, sum(map(len, self.bases))
        solved, stiff = np.empty_like(unit), []
        for size in np.unique(sizes):
            same = np.flatnonzero(sizes == size)
            for parts in np.array_split(same, min(len(same), 1 + len(same) * size * k // _BLOCK)):
                rows = order[starts[parts, None] + np.arange(size)]
                q, right = self.at(rows).transpose(1, 2, 0).copy(), unit.T[rows]
                block = q @ q.mT if size <= k else q.mT @ q
                risky = np.flatnonzero(np.einsum("gij,gij->g", block, block) > _SAFE)
                block[risky] = 0.0
                found = _through(q, block, right, power)
                for g in risky:
                    vectors, roots, _ = np.linalg.svd(q[g], full_matrices=False)
                    loads, near = vectors.T @ right[g], 1 - roots**2 < _STIFF
                    gain = _inverse(1 - roots**2, near, power) - 1
                    found[g] = right[g] + vectors * gain @ loads
                    if (loads[near] ** 2 > self._rounding).any():
                        stiff.append((parts[g], rows[g], vectors.T[near]))
                solved.T[rows] = found
        return solved, stiff

    def _held_elsewhere(self, rows: Ints, vectors: Floats) -> tuple[Floats, Floats]:
        """One less the leverage of some directions in one part, and those directions.

        It is measured on the other rows, where it is a sum of squares and loses no digits. A huge
        value in a control leaves little there, but that little decides the fit without it.
        """
        elsewhere = sum(vectors @ basis[:, rows].T @ basis for basis in self.bases)
        if self.codes is None:
            level, share = self._levels
            elsewhere += np.sqrt(share * share[rows]) * (level == level[rows])
        assert isinstance(elsewhere, np.ndarray)
        elsewhere[:, rows] = 0.0
        left, turn = np.linalg.eigh(elsewhere @ elsewhere.T)
        return left, turn.T @ vectors

    def crossing(self, directions: Floats) -> Floats:
        """The share of each coefficient's variance that the effects outside `bases` hide.

        It takes their dummies, net of the inner effect, to be orthogonal to each other.
        """
        effects, weights, hidden = self.effects, self.weights, 0.0 * directions[:, 0]
        if effects is None or self.complete:
            return hidden
        level, share = self._levels
        for way in effects.codes[~self.inner]:
            cells = recode(level * (way.max() + 1) + way)
            own = 1 - np.bincount(cells, share)[cells]  # a row's dummy, net of the inner effect
            length = np.bincount(way, weights * own)
            length[length < NEGLIGIBLE * np.bincount(way, weights)] = np.inf
            pull = directions * np.sqrt(weights / length[way])
            if self.codes is None:
                hidden += squares(pull * own / np.maximum(1 - share, NEGLIGIBLE))
            else:
                hidden += squares(group_sums(pull, recode(self.codes * (way.max() + 1) + way)))
        return np.minimum(hidden / np.maximum(squares(directions), TINY), _MOST_CROSSING)


def undone(direction: Floats, basis: Floats, codes: Ints | None, power: float) -> Floats:
    """`Hat.undo`, for a regression on an orthonormal basis alone."""
    hat = Hat(
        weights=np.ones(len(direction)),
        effects=None,
        codes=codes,
        bases=(basis,),
        inner=np.zeros(0, bool),
        complete=True,
    )
    return np.asarray(hat.undo(direction[None], False, power)[0][0])
