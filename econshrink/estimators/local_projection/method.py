"""Local projections (Jorda, 2005), with controls that are chosen once for all horizons.

Given its own lags and the controls, a shock is unpredictable, so the scores of every horizon are
serially uncorrelated and need no Newey-West errors (Montiel Olea and Plagborg-Moller, 2021).
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import ClassVar

import numpy as np

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.dependence import Serial
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Estimate, Method
from econshrink.core.inference.instruments import JustIdentified, two_stages
from econshrink.core.inference.regression import Regression, regress
from econshrink.core.lasso.equation import Equation, Selection, union
from econshrink.core.lasso.fit import lassos
from econshrink.errors import NoEstimate, NoFreedom, Reproduced

from .guards import Guard, by_blocks, one_by_one
from .paths import Correction, Paths


@record
class Chosen:
    """The controls, which are the same at every horizon."""

    selections: Sequence[Selection]
    published: Flags  # what the lassos selected
    selected: Flags  # and with what the guard adds


@record
class Chooser:
    """Double selection for the one-step equations."""

    equations: Sequence[Equation]  # none, if every candidate is used
    candidates: Flags
    shocks: Ints  # the variables whose surprises identify the effects
    latest: Sequence[Flags] | None  # blocks of candidates that the guard may add; None without it

    def choose(self, sample: Resample, add: Guard) -> Chosen:
        if not self.equations:
            return Chosen(selections=[], published=self.candidates, selected=self.candidates)
        fits = lassos(sample, self.equations)
        selected = published = union(fits) & self.candidates
        if self.latest is not None:
            own = [fit for fit in fits if fit.target in self.shocks]
            selected = published | (add(own, published, self.latest) & self.candidates)
        return Chosen(
            selections=[fit.outline() for fit in fits], published=published, selected=selected
        )


@record
class Responses:
    """An estimate for each horizon."""

    chosen: Chosen
    parts: Sequence[Estimate]
    slopes: Sequence[Floats]  # those of any bias correction, by horizon
    shifts: Floats  # how far it moved each of `params`, to first order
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
    correction: Correction | None = None
    takes_counts: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return "Local projection"

    @property
    def guard(self) -> bool:
        return self.chooser.latest is not None

    @property
    def instrumented(self) -> bool:
        return bool(self.chooser.shocks[0] > len(self.paths.states))

    def estimate(self, sample: Resample) -> Responses:
        return self.after(sample, self.chooser.choose(sample, by_blocks))

    def after(self, sample: Resample, chosen: Chosen) -> Responses:
        paths, used, last = self.paths, chosen.selected.copy(), self.chooser.shocks[-1]
        used[: last + 1] = True
        design, controls = sample.design.only(np.flatnonzero(used)), np.arange(used.sum()) > last
        earlier, parts, shifts, slopes = np.zeros_like(paths.values), [], [], []
        for h, everywhere in enumerate(paths.values):
            with _at(h, len(paths.states)):
                own = self._rows(design, h)
                places, root = own.origin[0], np.sqrt(own.weights)
                values = given = everywhere[:, places]
                if self.correction:
                    span = Resample(own).span(np.flatnonzero(controls))
                    slopes.append(self.correction.slopes(own, span.basis, h))
                    values = given - np.tensordot(slopes[h][::-1], earlier[:h, :, places], 1)
                    # Net of the controls, a row that a horizon lacks can count as zero.
                    earlier[h][:, places] = span.net(own.cleared(values * root)) / root
                if h >= paths.first:
                    fit = self._regress(self._with(own, values), controls)
                    parts.append(self._estimate(fit, h, chosen, sample.full))
                    change = (values[0] - given[0]) * root
                    shifts.append(fit.directions @ change / fit.source.scale[fit.targets])
        return Responses(chosen=chosen, parts=parts, slopes=slopes, shifts=np.concatenate(shifts))

    def _rows(self, design: Design, horizon: int) -> Design:
        """The design of the rows whose outcome is known at a horizon."""
        rows = np.flatnonzero(self.paths.known(horizon)[design.origin[0]])
        dependence = design.dependence.subset(rows) if len(rows) > 1 else None
        if dependence is None or dependence.units() < 2:
            raise NoFreedom("Too few periods are left. Use fewer `horizons`.")
        if self.newey_west and design.source is None:
            dependence = Serial(n=len(rows), most=horizon + 1, times=self.paths.periods[rows])
        return design.take(rows, dependence)

    def _with(self, design: Design, values: Floats) -> Design:
        """Put a horizon's outcome, and any summed treatment, in their places."""
        if len(values) > 1:
            values = np.vstack([values[0], values[1] * self.paths.states[:, design.origin[0]]])
        cleared = design.cleared(values * np.sqrt(design.weights))
        return design.replaced(np.arange(len(values)), cleared)

    def _regress(self, design: Design, controls: Flags) -> Regression:
        sample, treatments = Resample(design), 1 + np.arange(len(self.paths.states))
        fit = regress(sample, treatments, controls)  # which says why, if the controls leave nothing
        if not self.instrumented:
            return fit
        z = design.values[self.chooser.shocks]
        if found := two_stages(sample, treatments, controls, fit.bases[0], z):
            return found
        raise Reproduced("The instrument does not move the shock, given the controls.")

    def _estimate(self, fit: Regression, horizon: int, chosen: Chosen, full: bool) -> Estimate:
        inflation = (fit.df / fit.source.n) ** 0.5 if self.newey_west else 1.0  # as others have it
        if self.correction and full:
            inflation *= self.correction.inflation(fit, horizon)
        kind = JustIdentified if self.instrumented else Estimate
        return kind(regressions=[fit], selections=[], selected=chosen.selected, inflation=inflation)


@contextmanager
def _at(horizon: int, states: int) -> Iterator[None]:
    try:
        yield
    except NoEstimate as error:
        hint = " Or one state has too few periods left." * (states > 1)
        error.args = (f"At horizon {horizon}: {error}{hint}",)
        raise


@record
class Granger(Method[Estimate]):
    """The regression of the outcome on the cause's lags, and on the controls."""

    chooser: Chooser

    @property
    def title(self) -> str:
        return "Granger test"

    def estimate(self, sample: Resample) -> Estimate:
        chosen = self.chooser.choose(sample, one_by_one)
        fit = regress(sample, self.chooser.shocks, chosen.selected)
        return Estimate(
            regressions=[fit],
            selections=chosen.selections,
            selected=chosen.selected,
            guarded=bool((chosen.selected != chosen.published).any()),
        )
