"""Local projections (Jorda, 2005), with controls that are chosen once for all horizons.

Given its own lags and the controls, a shock is unpredictable, so the scores of every horizon are
serially uncorrelated and need no Newey-West errors (Montiel Olea and Plagborg-Moller, 2021).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.dependence import Serial
from econshrink.core.design.design import OUTCOME, Design
from econshrink.core.design.rank import orthonormal
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate, Method
from econshrink.core.inference.guard import guard
from econshrink.core.inference.instruments import JustIdentified, two_stages
from econshrink.core.inference.regression import regress, require_identified
from econshrink.core.lasso.equation import Equation, Selection, union
from econshrink.core.lasso.fit import lassos
from econshrink.errors import NoEstimate, NoFreedom, Reproduced

# Of the guard's least budget. Persistent series fit a shock's noise too readily to spend it all.
_THRIFT = 0.1


@record
class Chosen:
    """The controls, which are the same at every horizon."""

    selections: Sequence[Selection]
    published: Flags  # what the lassos selected
    selected: Flags  # and with what the guard adds


@record
class Chooser:
    """Double selection for the one-step equations, with a guard among the latest values."""

    equations: Sequence[Equation]  # none, if every candidate is used
    candidates: Flags
    shocks: Ints  # the variables whose surprises identify the effects
    latest: Flags | None  # the candidates that the guard may add; None without it

    def choose(self, sample: Resample) -> Chosen:
        if not self.equations:
            return Chosen(selections=[], published=self.candidates, selected=self.candidates)
        fits = lassos(sample, self.equations)
        selected = published = union(fits) & self.candidates
        if self.latest is not None:
            own = [
                replace(fit, candidates=fit.candidates & (self.latest | fit.selected))
                for fit in fits
                if fit.target in self.shocks
            ]
            selected = published | (guard(own, thrift=_THRIFT) & self.candidates)
        return Chosen(
            selections=[fit.outline() for fit in fits], published=published, selected=selected
        )


@record
class Paths:
    """What follows each row of the full sample. NaN is unknown, and -1 is no row."""

    outcome: Floats  # by horizon and row
    treatment: Floats | None  # the same, if it is summed up to each horizon
    states: Floats  # each state's weight in each row
    later: Ints  # by horizon and row: the unit's row then
    periods: Ints
    first: int  # the first horizon to estimate: 1 if the impact is fixed by construction

    def known(self, horizon: int) -> Flags:
        each = [self.outcome] if self.treatment is None else [self.outcome, self.treatment]
        return np.asarray(~np.isnan(sum(path[horizon] for path in each)))


@record
class Responses:
    """An estimate for each horizon."""

    chosen: Chosen
    parts: Sequence[Estimate]
    failure: str = ""

    @property
    def selected(self) -> Flags:
        return self.chosen.selected

    @cached_property
    def params(self) -> Floats:
        return np.concatenate([part.params for part in self.parts])


@record
class Projection(Method[Responses]):
    """The outcome is followed by a treatment for each state, and then by any instruments."""

    chooser: Chooser
    paths: Paths
    newey_west: bool  # with one lag more than the horizon, in place of the design's dependence
    surprises: Floats | None = None  # the shock's, in the full sample, if bias is corrected
    takes_counts: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return "Local projection"

    @property
    def guard(self) -> bool:
        return self.chooser.latest is not None

    @property
    def _treatments(self) -> Ints:
        return np.arange(1, len(self.paths.states) + 1)

    @property
    def instrumented(self) -> bool:
        return bool(self.chooser.shocks[0] > len(self.paths.states))

    def estimate(self, sample: Resample) -> Responses:
        return self.after(sample, self.chooser.choose(sample))

    def correcting(self, sample: Resample, chosen: Chosen) -> Self:
        """The same with the bias correction, given the full sample.

        The guard's controls have fitted some of the surprises, so these are measured without them.
        """
        design = sample.design
        left = (
            design.as_given(j, sample.left_of(j, chosen.published)) for j in self.chooser.shocks
        )
        return replace(self, surprises=np.append(sum(left), 0.0))

    def after(self, sample: Resample, chosen: Chosen) -> Responses:
        used = chosen.selected.copy()
        used[: self.chooser.shocks[-1] + 1] = True
        parts = list(self._horizons(sample.design.only(np.flatnonzero(used)), chosen))
        return Responses(chosen=chosen, parts=parts)

    def _horizons(self, design: Design, chosen: Chosen) -> Iterator[Estimate]:
        paths = self.paths
        series = [paths.outcome] if paths.treatment is None else [paths.outcome, paths.treatment]
        earlier = np.zeros((len(paths.outcome), len(series), len(paths.periods)))
        for h in range(len(paths.outcome)):
            try:
                own = self._rows(design, h)
                places, root = own.origin[0], np.sqrt(own.weights)
                controls = np.arange(len(own.scale)) > self.chooser.shocks[-1]
                values = np.array([each[h, places] for each in series])
                if self.surprises is not None:
                    span = Resample(own).span(np.flatnonzero(controls))
                    shocks = span.net(own.values[self.chooser.shocks])
                    values -= self._leakage(own, shocks, earlier[:h, :, places])
                    earlier[h][:, places] = span.net(own.cleared(values * root)) / root
                if h >= paths.first:
                    yield self._regress(self._with(own, values), controls, chosen)
            except NoEstimate as error:
                error.args = (f"At horizon {h}: {error}",)
                raise

    def _rows(self, design: Design, horizon: int) -> Design:
        """The design of the rows whose outcome is known at a horizon."""
        rows = np.flatnonzero(self.paths.known(horizon)[design.origin[0]])
        dependence = design.dependence.subset(rows) if len(rows) > 1 else None
        if dependence is None or dependence.units() < 2:
            raise NoFreedom("Too few periods are left. Use fewer `horizons`.")
        if self.newey_west and design.source is None:
            dependence = Serial(n=len(rows), most=horizon + 1, times=self.paths.periods[rows])
        return design.take(rows, dependence)

    def _leakage(self, design: Design, shocks: Floats, earlier: Floats) -> Floats:
        """The part of the outcome that credits the shock with the effects of later ones.

        Net of persistent controls, or of its unit's mean, a shock is negatively correlated with the
        shocks that follow it. An estimate at horizon h then holds, for each j, the effect at h - j
        times the regression coefficient of the shock j periods later. Taking that multiple of the
        outcome at h - j away removes the bias, and leaves its variance in the residual.
        """
        assert self.surprises is not None
        places, shocks = design.origin[0], shocks * design.scale[self.chooser.shocks, None]
        later = self.surprises[self.paths.later[len(earlier) : 0 : -1, places]]
        slopes = np.linalg.lstsq(shocks.T, (later * np.sqrt(design.weights)).T)[0]
        by_row = slopes.T @ self.paths.states[:, places]
        return np.asarray(np.einsum("ji,jsi->si", by_row, earlier))

    def _with(self, design: Design, values: Floats) -> Design:
        """Put a horizon's outcome, and any summed treatment, in their places."""
        if len(values) > 1:
            values = np.vstack([values[0], values[1] * self.paths.states[:, design.origin[0]]])
        cleared = design.cleared(values * np.sqrt(design.weights))
        return design.replaced(np.arange(len(values)), cleared)

    def _regress(self, design: Design, controls: Flags, chosen: Chosen) -> Estimate:
        sample, treatments = Resample(design), self._treatments
        if self.instrumented:
            basis = orthonormal(design.values[controls])[0]
            left = sample.span(np.flatnonzero(controls)).net(
                design.values[np.r_[OUTCOME, treatments]]
            )
            require_identified(sample, treatments, left, np.flatnonzero(controls), len(basis))
            fit = two_stages(
                sample, treatments, controls, basis, design.values[self.chooser.shocks]
            )
            if fit is None:
                raise Reproduced("The instrument does not move the shock, given the controls.")
        else:
            fit = regress(sample, treatments, controls)
        kind = JustIdentified if self.instrumented else Estimate
        guarded = bool((chosen.selected != chosen.published).any())
        return kind(regressions=[fit], selections=[], selected=chosen.selected, guarded=guarded)


@record
class Granger(Method[Estimate]):
    """The regression of the outcome on the cause's lags, and on the controls."""

    chooser: Chooser

    @property
    def title(self) -> str:
        return "Granger test"

    def estimate(self, sample: Resample) -> Estimate:
        chosen = self.chooser.choose(sample)
        return Estimate(
            regressions=[regress(sample, self.chooser.shocks, chosen.selected)],
            selections=chosen.selections,
            selected=chosen.selected,
            guarded=bool((chosen.selected != chosen.published).any()),
        )
