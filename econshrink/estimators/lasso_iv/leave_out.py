"""A first stage that predicts each row, or each cluster, from the others alone.

A fit to all rows contains each row's own error, and so pulls the estimate towards OLS. Here a ridge
fit, for many faint instruments, and a lasso, for a few clear ones, each have that part taken out
(Kolesar, 2013; Hansen and Kozbur, 2014). The two are then stacked.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core.design.dependence import group_sums, recode
from econshrink.core.design.design import Design
from econshrink.core.design.effects import constant_within
from econshrink.core.design.rank import NEGLIGIBLE, net, orthonormal, squares
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.core.inference.leverage import Hat, quick_dummies
from econshrink.core.lasso.equation import Equation
from econshrink.core.lasso.fit import LassoFit, lasso

_STRETCH, _MOST_STRETCHES = 10, 10  # of time, in lags, so that few rows lie near an end
_INSIDE = 0.5  # of a control's variation, which the instruments explain
_MOST_KEPT = 0.99  # of any direction, so that an instrument seen in one row predicts nothing there
_RIDGES = np.geomspace(1e2, 1e-8, 61)  # penalties to try, over the largest eigenvalue
_LIGHTER = 0.5  # of a plug-in penalty, which at its full level shrinks too much to predict well
_LEAST_SCORE = 2.0  # self-normalized, which an instrument seen in under five rows cannot reach


def left_out_ways(design: Design, confining: Mapping[int, bool]) -> list[Ints]:
    """Labels of the full sample's rows that are left out together, for each way that they depend.

    Clusters that confine the instruments would take those with them. Each is cut in two by time, if
    that is known. If not, and the instruments are dummies, as judges' are, that way is passed over.
    """
    whole, dates = design.origin[1], design.folding.dates
    if whole.serial:
        periods = recode(whole.periods)
        count = np.clip(whole.units() // (_STRETCH * (whole.lags + 1)), 2, _MOST_STRETCHES)
        return [] if confining.get(0) else [periods * int(count) // (periods.max() + 1)]
    ways = []
    for k, codes in enumerate(whole.groups[:2]):
        if k in confining and dates is not None and not constant_within(dates, codes):
            ranks = recode(dates)
            later = ranks > (np.bincount(codes, ranks) / np.bincount(codes))[codes]
            ways.append(2 * codes + later)
        elif not confining.get(k):
            ways.append(codes)
    return ways


def left_out_parts(design: Design, confining: Mapping[int, bool]) -> list[tuple[int, Ints | None]]:
    """The same for a design's rows, each with its sign. A draw's copies stay with each other."""
    rows, ways = design.origin[0], left_out_ways(design, confining)
    if not ways:
        return [(1, None if design.source is None else recode(rows))]
    ways += [ways[0] * (other.max() + 1) + other for other in ways[1:]]
    return [(sign, recode(codes[rows])) for sign, codes in zip((1, 1, -1), ways, strict=False)]


@record
class Learned:
    """One treatment's instrument."""

    coef: Floats  # on the instruments, from all rows
    values: Floats  # each row's prediction from the others
    spill: Floats  # times a residual: the standard deviation that rows add by predicting each other
    dense: float  # the share of its fit that the ridge gives


@record
class FirstStages:
    """The treatments' predictions from the instruments, net of some controls."""

    design: Design
    controls: Flags
    instruments: Flags
    parts: Sequence[tuple[int, Ints | None]]

    @cached_property
    def basis(self) -> Floats:
        """Of the controls."""
        return orthonormal(self.design.values[self.controls])[0]

    @cached_property
    def z(self) -> Floats:
        return net(self.design.values[self.instruments], self.basis)

    @cached_property
    def components(self) -> tuple[Floats, Floats]:
        """The instruments' eigenvalues, and their principal components with length one."""
        z, wide = self.z, len(self.z) > self.design.n
        sizes, turn = np.linalg.eigh(z.T @ z if wide else z @ z.T)
        turn, sizes = (each[sizes > NEGLIGIBLE * self.design.n] for each in (turn.T, sizes))
        return sizes, turn if wide else turn / np.sqrt(sizes)[:, None] @ z

    def inside(self, candidates: Flags) -> Flags:
        """The controls that the instruments mostly reproduce, as judges' dummies do their courts'.

        Left out, they would serve as instruments, and a lasso cannot judge those in few clusters.
        Instruments that reproduce anything, being nearly as many as the parts, mark none.
        """
        design, components, codes = self.design, self.components[1], self.parts[0][1]
        marks, free = candidates.copy(), design.n - design.absorbed - len(self.basis)
        parts = free if codes is None or design.dependence.serial else codes.max() + 1
        if len(components) > CROWDED * parts:
            return marks & False
        X, chance = net(design.values[candidates], self.basis), len(components) / free
        least = (chance + _INSIDE * (1 - chance)) * squares(X)
        marks[candidates] = squares(X @ components.T) > least
        return marks & bool(marks.sum() <= CROWDED * free)

    def learn(self, target: int, selection: LassoFit | None) -> Learned:
        """Stack the ridge fits and, given the treatment's lasso, a lighter one."""
        from scipy.optimize import nnls

        design, d = self.design, net(self.design.values[target], self.basis)
        fits = list(self._ridges(d))
        ridges = len(fits)
        fits += self._lassos(d, selection) if selection else []
        coef = np.array([own for own, _ in fits])
        own = np.array([self._own_part(d, basis) for _, basis in fits])
        own = net(design.cleared(own), self.basis)
        values = coef @ self.z - own
        shares = [squares(basis) for _, basis in fits]
        spill = own * np.array([np.linalg.norm(each) / each.sum() for each in shares])[:, None]
        # The weights maximize the strength that is reported, so each fit pays for its own noise.
        columns = np.vstack([values.T, spill @ d / np.sqrt(d @ d / design.n)])
        sizes = np.maximum(np.linalg.norm(columns, axis=0), TINY)
        weights = nnls(columns / sizes, np.r_[d, 0.0])[0] / sizes
        gains = weights * (values @ d)
        return Learned(
            coef=weights @ coef if weights.any() else coef[0],
            values=weights @ values,
            spill=weights @ spill,
            dense=float(gains[:ridges].sum() / max(gains.sum(), TINY)),
        )

    def _ridges(self, d: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yield coefficients, each with the B for which the fit moves with d by B'B.

        The marginal likelihood sets the penalty. It takes what dependent rows share for signal, so
        they get a heavy penalty too.
        """
        design, (sizes, components) = self.design, self.components
        kept = np.minimum(sizes / (sizes + sizes.max() * _RIDGES[:, None]), _MOST_KEPT)
        moments, free = components @ d, design.n - design.absorbed - len(self.basis)
        loss = free * np.log(d @ d - kept @ moments**2) - np.log1p(-kept).sum(axis=1)
        heavy = [sizes / (sizes + 2 * sizes.mean())] * design.dependence.dependent
        for shares in kept[loss.argmin()], *heavy:
            coef = self.z @ (shares * moments / sizes @ components)
            yield coef, components * np.sqrt(shares)[:, None]

    def _lassos(self, d: Floats, first: LassoFit) -> Iterator[tuple[Floats, Floats]]:
        """The same for a lasso, unless it is empty. It moves as OLS on its columns would."""
        design, instruments = self.design, np.flatnonzero(self.instruments)
        level = first.loadings * first.lam * (_LIGHTER if first.equation.refits else 1.0)
        least = np.sqrt(design.dependence.variances(self.z * d)) * _LEAST_SCORE / design.n
        least *= design.scale[first.target]
        offered = first.candidates[instruments] & (squares(self.z) > NEGLIGIBLE * design.n)
        # The lasso sees only what the controls leave, rescaled to a mean square of one.
        given = design.only(np.r_[first.target, instruments])
        left = given.replaced(
            np.arange(len(given.scale)), np.vstack([d, self.z]) * given.scale[:, None]
        )
        stretch = given.scale / left.scale
        penalties = np.where(offered, np.maximum(level[instruments], least), np.inf) * stretch[1:]
        fit = lasso(
            Resample(left),
            Equation(target=0, weights=np.r_[np.inf, penalties], rule=1.0),
            may_saturate=True,
        )
        coef = fit.coefficients[1:] * stretch[1:] / stretch[0]
        if len(basis := orthonormal(self.z[coef != 0])[0]):
            yield coef, basis * _MOST_KEPT**0.5

    @cached_property
    def _hats(self) -> list[Hat]:
        most = quick_dummies(self.design.n)
        return [Hat.on(self.design, (self.basis,), codes, most) for _, codes in self.parts]

    def _own_part(self, d: Floats, basis: Floats) -> Floats:
        """How far each row's fit falls when its part is left out, of the controls' fit as well."""
        residual, total = net(d, basis), np.zeros(len(d))
        for (sign, codes), hat in zip(self.parts, self._hats, strict=True):
            error = replace(hat, bases=(*hat.bases, basis)).undo(residual[None], False)[0][0]
            pull = basis * error if codes is None else group_sums(basis * error, codes)[:, codes]
            total += sign * hat.unseen(self.design) * np.einsum("ki,ki->i", basis, pull)
        return total
