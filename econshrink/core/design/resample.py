"""Some rows of a design, as counts: the full sample, a draw, a fold, or all that a fold leaves."""

from functools import cached_property
from operator import attrgetter

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints
from econshrink.core import parallel

from .design import Design
from .likelihood import LikelihoodDesign
from .rank import NEGLIGIBLE, ROUNDING, Span, net, orthonormal, squares

CROWDED = 1 / 2  # columns per free row, past which a fit's residuals understate the noise
_AT_ONCE = 50_000  # values weighted at a time, which keeps them in the cache
SMALL = 400  # up to this many columns, a working set saves less than it costs
_GLIMPSED = 0.1  # of their fair share of a direction, which some rows need to predict along it
_MOST_CROSSED, _MOST_SPARSE_CROSSED = 6000, 1500  # columns whose Gram matrix is worth its memory


class Resample:
    """A design, and how many times each of its rows counts. None stands for once each."""

    def __init__(self, design: Design, counts: Floats | None = None) -> None:
        self.design, self.counts = design, counts
        self.splits: dict[object, Folds] = {}  # by validation rule, for equations to share
        self._difference: tuple[Resample, Resample] | None = None  # this is the one less the other
        self._parts: list[Resample] = []  # or the sum of these
        # Some variables in rising order, whose Gram matrix a step has left for the next.
        self.crossed: tuple[Ints, Floats] = np.empty(0, np.int64), np.empty((0, 0))

    @property
    def full(self) -> bool:
        """Whether this is the user's sample itself."""
        return self.counts is None and self.design.source is None

    @cached_property
    def times(self) -> Floats:
        return np.ones(self.design.n) if self.counts is None else self.counts

    @property
    def n(self) -> float:
        """Rows, copies included."""
        return self.design.n if self.counts is None else float(self.counts.sum())

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(self.times > 0)

    @cached_property
    def absorbed(self) -> int:
        """The unpenalized parameters that a fresh fit on these rows would have."""
        if self.counts is None:
            return self.design.absorbed
        return len(self._frame[1]) + round(float(self.counts @ self.design.nested_by_row))

    @property
    def free(self) -> int:
        """Distinct rows less the unpenalized parameters."""
        return len(self.rows) - self.design.absorbed

    @property
    def events(self) -> float:
        """How many rows inform a likelihood. Least squares never has too few."""
        if isinstance(self.design, LikelihoodDesign):
            return self.design.outcome.take(self.rows).events
        return np.inf

    @cached_property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.times @ self.design.weights)

    @cached_property
    def _frame(self) -> tuple[Floats, Floats]:
        root = np.sqrt(self.times * (self.design.n / self.total))
        return root, orthonormal(self.design.basis * root)[0]

    def values(self, variables: Ints | Flags) -> Floats:
        """A copy of some variables as these rows see them: times root counts, net of the basis."""
        values = self.design.values[variables]
        if self.counts is None:
            return values
        root, basis = self._frame
        step = 1 + max(_AT_ONCE // self.design.n, len(basis))
        for low in range(0, len(values), step):
            values[low : low + step] = net(values[low : low + step] * root, basis)
        return values

    def left_of(self, target: int, columns: Flags) -> Floats:
        """The residual of OLS on some columns, as `values` has it."""
        return self.span(np.flatnonzero(columns)).net(self.values(np.array([target]))[0])

    def span(self, columns: Ints) -> Span:
        known, gram = self.crossed
        places = np.searchsorted(known, columns)
        among = np.array_equal(known[places[places < len(known)]], columns)
        part = gram[places][:, places] if among else None
        return Span(self.values(columns), part, lazy=not self.full)

    def residual(self, target: int, coef: Floats) -> Floats:
        """Every row's residual, in use or not, with the basis fitted on those in use."""
        design = self.design
        left = design.values[target] - design.values.combine(coef)
        if self.counts is None:
            return left
        own = design.fit_basis(left[None], self.counts[None])
        inside, outside = np.vstack([own, self.for_others(own)]) @ design.basis
        return np.asarray(left - np.where(self.counts > 0, inside, outside))

    def for_others(self, on_basis: Floats) -> Floats:
        """Least-squares coefficients on the basis, as far as they can predict the other rows.

        Absorbing year effects leaves a trace of each state's trend in the other states. A fit to
        that trace is noise, so such a direction keeps its full-sample fit.
        """
        design = self.design
        if self.counts is None or not design.effects or not len(design.basis):
            return on_basis
        sizes, turn = np.linalg.eigh((design.basis * self.counts) @ design.basis.T)
        seen = turn[:, sizes > _GLIMPSED * self.counts.mean()]
        return np.asarray(on_basis @ seen @ seen.T)

    @cached_property
    def standard(self) -> Floats:
        """Each variable's standard deviation over its root mean square: one, if it is centred."""
        design = self.design
        if design.centred:
            return np.ones(len(design.scale))
        values = self.values(np.arange(len(design.scale)))
        root = np.sqrt(design.weights * self.times)
        share = 1 - (values @ root) ** 2 / np.maximum(squares(values) * (root @ root), TINY)
        return np.sqrt(np.where(share > NEGLIGIBLE, share, 0.0))

    def within(self, mask: Flags) -> Resample:
        return Resample(self.design, self.times * mask)

    def without(self, part: Resample) -> Resample:
        rest = Resample(self.design, self.times - part.times)
        rest._difference = self, part
        return rest

    def folds(self, labels: Ints) -> Folds:
        """Return (training, test) pairs. Their Gram matrices cost one pass over the rows in all."""
        whole = Resample(self.design, self.counts)  # not self, which would make a cycle
        self._parts = [self.within(labels == label) for label in np.unique(labels[self.rows])]
        whole._parts = self._parts
        return [(whole.without(part), part) for part in self._parts]

    @cached_property
    def cross(self) -> Floats:
        """Sums of products of the variables, and then of the basis."""
        if self._parts:
            return np.asarray(sum(part.cross for part in self._parts))
        if self._difference:
            return self._difference[0].cross - self._difference[1].cross
        return self.design.values.cross(self.counts, self.design.basis)

    @property
    def crossable(self) -> bool:
        """Whether paths are cheapest on the Gram matrix of all variables."""
        design = self.design
        most = _MOST_SPARSE_CROSSED if design.sparse else min(max(design.n, SMALL), _MOST_CROSSED)
        return len(design.scale) <= most and not isinstance(design, LikelihoodDesign)

    def cross_folds(self, n_jobs: int | None) -> None:
        """Cross the folds ahead of the fits that share them."""
        if self.crossable and self._parts and "cross" not in vars(self._parts[0]):
            crossed = parallel.run(attrgetter("cross"), (), self._parts, n_jobs)
            for part, cross in zip(self._parts, crossed, strict=True):
                part.cross = cross

    def error(self, target: int, coef: Floats, on_basis: Floats) -> Floats:
        """The mean squared error, or mean deviance, on these rows, for each row of coef."""
        if "cross" not in vars(self):
            return self.design.loss(target, coef, on_basis, self.times) / self.total
        combined = np.hstack([coef, on_basis])
        combined[:, target] = -1.0
        sums = np.einsum("ij,ij->i", combined @ self.cross, combined).clip(ROUNDING * self.total)
        return np.asarray(sums * self.design.unit(target) ** 2 / self.total)


Folds = list[tuple[Resample, Resample]]
