"""A likelihood with fixed effects, which are absorbed in each reweighting step.

Columns are kept net of the effects under recent weights. A change in their coefficients then hardly
moves the best effects, so fitting the two in turn converges about as fast as Newton's method.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, record
from econshrink.errors import Stalled

from .effects import Effects
from .families import LEAST_VARIANCE, Outcome, Poisson
from .rank import NEGLIGIBLE, squares

# Given an index, and coefficients that are part of it, return their best with the rest held fixed.
type Solver = Callable[[Floats, Floats], Floats]

# Steps are measured by their root mean square, each row weighted by its information.
SETTLED = 1e-8  # the next is smaller by the factor below, at least
_ROUNDING = 1e-6  # steps that no longer shrink below this are the noise of extreme weights
_SLOW = 0.05  # a step above this share of the last calls for absorbing the columns again
_ROUGH = 3e-3  # tolerance for columns, whose error slows the steps by its square and is not kept
_TIGHTEST, _AHEAD = 1e-12, 1e-3  # tolerance for a step: at least this, and this share of the last
_MOST_STEPS, _MOST_HALVINGS, _SWEEPS = 200, 7, 4
_LONGEST = 30.0  # change in an index at one step; a tiny mean would ask for far more
_SAFE = 0.5  # no step that changes every index by less than this can raise the loss
_WRONG_WAY, _MOVES = 1e-4, 1e-2  # shares of a step's largest change: rounding, and a real move
_DETERMINED = 1e-16  # of random effects, left where the positive rows recover them in every row
_AT_REST = 1e-3  # a largest change which shows that a maximum exists


@record
class Profile:
    """The loss as a function of some columns' coefficients, with the effects at their best.

    No level may be without events, as `informative` sees to.
    """

    outcome: Outcome
    weights: Floats
    effects: Effects

    def information(self, index: Floats) -> Floats:
        return self.weights * np.maximum(self.outcome.family.variance(index), LEAST_VARIANCE)

    @cached_property
    def null(self) -> Floats:
        """The index with the effects alone."""
        index = self.outcome.offset - self.outcome.offset.mean()
        for _ in range(_SWEEPS):
            index = self._matched(index)
        return self.best(index)

    def best(self, index: Floats, tolerance: float = SETTLED) -> Floats:
        """The same index with the best effects."""
        last = 1.0
        for _ in range(_MOST_STEPS):
            index, last = self._step(index, last)
            if last < tolerance**0.5 * _SLOW:  # convergence is quadratic
                return self._step(index, tolerance)[0]
        raise Stalled

    def _matched(self, index: Floats) -> Floats:
        """Give each level of a count its observed total, which a closed form does."""
        if not isinstance(self.outcome.family, Poisson):
            return index
        means = self.information(index)
        before = means.copy()
        for way, totals in zip(self.effects.codes, self._totals, strict=True):
            means *= (totals / np.bincount(way, means))[way]
        return np.asarray(index + np.log(means / before))

    @cached_property
    def _totals(self) -> list[Floats]:
        return [np.bincount(way, self.weights * self.outcome.y) for way in self.effects.codes]

    def _step(self, start: Floats, expected: float) -> tuple[Floats, float]:
        """One of Newton's steps in the effects, and its size."""
        index = self._matched(start)
        information = self.information(index)
        step = self.weights * self.outcome.residual(index) / information
        left = step[None].copy()
        # The solver's tolerance is relative to the residuals, which are huge where a mean is tiny.
        tolerance = min(_AHEAD * expected, _ROUGH) / max(_size(step, information), 1.0)
        self.effects.absorb(left, information, max(tolerance, _TIGHTEST))
        index = self._damped(index, step - left[0])
        return index, _size(index - start, information)

    def _damped(self, index: Floats, step: Floats) -> Floats:
        if (largest := np.abs(step).max()) > _SAFE:
            step = step * min(_LONGEST / largest, 1.0)
            before = self.weights @ self.outcome.deviance(index)
            for _ in range(_MOST_HALVINGS):
                after = self.weights @ self.outcome.deviance(index + step)
                if after <= before * (1 + _TIGHTEST) or np.abs(step).max() <= _SAFE:
                    break
                step = step / 2
        return index + step

    def centre(self, columns: Floats, index: Floats, tolerance: float = _ROUGH) -> None:
        """Absorb the effects from some columns, in place, under the weights at an index."""
        if len(columns):
            self.effects.absorb(columns, self.information(index), tolerance)

    def alternate(
        self, columns: Floats, coef: Floats, index: Floats, solve: Solver, tolerance: float
    ) -> tuple[Floats, Floats]:
        """Return the best coefficients and their index, given others whose effects are best.

        The columns should be centred near that index. They are centred again as it moves.
        """
        last = np.inf
        for _ in range(_MOST_STEPS):
            before, coef = coef, solve(index, coef.copy())
            change = (coef - before) @ columns
            own = _size(change, self.information(index))
            index, size = self._step(index + change, min(own, last) * own**0.5)
            if size < tolerance or last <= size < _ROUNDING:
                return coef, index
            if size > _SLOW * min(own, last):
                self.centre(columns, index)
            last = size
        raise Stalled

    def maximize(self, columns: Floats, start: Floats | None = None) -> tuple[Floats, Floats]:
        """The change in some columns' coefficients from a `start` to the maximum, and its index.

        The columns, which this centres, must not separate the outcome.
        """

        def solve(index: Floats, coef: Floats) -> Floats:
            change, _ = replace(self.outcome, offset=index).newton(columns, self.weights, index)
            return coef + change

        index, none = self.null if start is None else start, np.zeros(len(columns))
        self.centre(columns, index)
        return self.alternate(columns, none, index, solve, SETTLED) if len(none) else (none, index)

    def on(self, rows: Flags) -> Profile:
        """The same on some of the rows."""
        if rows.all():
            return self
        kept = np.flatnonzero(rows)
        outcome, effects = self.outcome.take(kept), self.effects.take(kept)
        return Profile(outcome=outcome, weights=self.weights[kept], effects=effects)

    def informative(self, columns: Floats) -> Flags:
        """Mark the rows that the effects and some columns do not predict perfectly.

        The others are separated (Correia, Guimaraes and Zylkin, 2021): some combination moves their
        index toward their outcome, and no other row's at all.
        """
        keep = np.ones(len(self.weights), bool)
        while True:
            keep[keep] = self.outcome.family.varying(
                self.outcome.y[keep], self.effects.codes[:, keep]
            )
            if not keep.any() or not (lost := self.on(keep)._separated(columns[:, keep])).any():
                return keep
            keep[keep] = ~lost

    def _separated(self, columns: Floats) -> Flags:
        """Some of those rows, if there are any."""
        if isinstance(self.outcome.family, Poisson) and len(columns):
            # A positive count's index cannot move, which leaves few combinations to try, or none.
            left = self._beyond_positives(columns)
            sizes, turn = np.linalg.eigh(left * np.sign(self.outcome.y) @ left.T)
            columns = turn.T[sizes < NEGLIGIBLE] @ left
            columns = columns[squares(columns) > 2 * NEGLIGIBLE]
        return self._drifting(columns) if len(columns) else self._separated_by_effects

    @cached_property
    def _separated_by_effects(self) -> Flags:
        none = np.zeros(len(self.weights), bool)
        if len(self.effects.codes) == 1:
            return none
        if isinstance(self.outcome.family, Poisson):
            some = np.random.default_rng(0).standard_normal(self.effects.levels.sum())
            left = self._beyond_positives(self.effects.total(some, self.effects.codes)[None])
            if squares(left)[0] < _DETERMINED:
                return none
        return self._drifting(np.empty((0, len(none))))

    def _beyond_positives(self, columns: Floats) -> Floats:
        """Columns of length one, less the effects that fit them in the rows with a count."""
        left = columns / np.sqrt(squares(columns).clip(TINY))[:, None]
        self.effects.absorb(left, np.sign(self.outcome.y), NEGLIGIBLE)
        return np.asarray(left)

    def _drifting(self, columns: Floats) -> Flags:
        """Without a maximum, Newton's steps never shrink, and turn into such a combination.

        Only the pattern of zeros matters, and it gives the rows weights of like size.
        """
        family, y = self.outcome.family, np.sign(self.outcome.y)
        toward, zeros = np.where(y > 0, not isinstance(family, Poisson), -1.0), np.zeros(len(y))
        pattern, index = Outcome(family=family, y=y, offset=zeros), zeros
        plain = Profile(outcome=pattern, weights=zeros + 1, effects=self.effects)
        for _ in range(_MOST_STEPS):
            information = plain.information(index)
            step, root = pattern.residual(index) / information, np.sqrt(information)
            left = np.vstack([step, columns])
            self.effects.absorb(left, information, _TIGHTEST)
            left[1:][squares(left[1:]) <= NEGLIGIBLE * squares(columns)] = 0.0
            coef = np.linalg.lstsq((left[1:] * root).T, left[0] * root, NEGLIGIBLE)[0]
            step += coef @ left[1:] - left[0]
            largest = np.abs(step).max()
            wrong = np.where(toward * step > 0, 0.0, np.abs(step)).max()
            if largest < _AT_REST or wrong < _WRONG_WAY * largest:
                return np.asarray(np.abs(step) > max(_MOVES * largest, _AT_REST))
            index = plain._damped(index, step)
        raise Stalled


def _size(change: Floats, information: Floats) -> float:
    return float(np.sqrt(information @ change**2 / information.sum()))
