"""Turns series as users hold them into the lags and leads of a local projection."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from econshrink.arrays import Ints, record
from econshrink.core.design.effects import constant_within
from econshrink.data.build import build_sample
from econshrink.data.labels import Labels, labels
from econshrink.data.lags import lag_names, lag_of, lagged, on_all_rows, steps_back
from econshrink.data.options import positions
from econshrink.data.panel import Panel, read_panel
from econshrink.data.roles import GROUPS
from econshrink.data.rows import Loss, check_aligned, warn_of_loss
from econshrink.data.sample import Sample
from econshrink.data.sources import Numbers, Source, source
from econshrink.errors import DataError, listing

from .columns import SPARE, Columns, exact_fits
from .paths import Paths

_STEMS = {"X": "x", "instrument": "z", "contemporaneous": "c", "always": "w"}
_SINGLE = ("y", "d", "instrument", "state", "weights")


@record
class Series:
    """The data for each role, not yet lagged."""

    given: Mapping[str, Columns]  # a role that is not in use has no columns
    states: Columns  # each state's weight; ones, if there is only one
    state_labels: pd.Index | None
    panel: Panel
    index: pd.Index | None
    roles: Mapping[str, Any]
    earlier: Ints  # by row and lag, with one lag more than the model has

    @classmethod
    def read(cls, variables: Mapping[str, Any], roles: Mapping[str, Any], lags: int) -> Self:
        variables = {**variables, "always": roles["always"], "weights": roles["weights"]}
        groups = {role: labels(roles[role], role) for role in GROUPS if roles[role] is not None}
        named = variables.pop("contemporaneous") if _are_names(variables) else None
        sources = {
            role: source(value, role, _STEMS.get(role, role))
            for role, value in variables.items()
            if value is not None or role in ("y", "d")
        }
        n, index = check_aligned({**sources, **groups})
        panel = read_panel(n, index, groups)
        if 2 * lags + 2 > (length := panel.periods.max(initial=0) + 1) and not panel.no_time:
            raise DataError(f"{lags} lags need {2 * lags + 2} periods or more; there are {length}.")
        earlier = steps_back(panel, index, range(1, lags + 2), "Local projections")
        given = dict.fromkeys([*_SINGLE, *_STEMS], Columns(names=[], values=np.empty((n, 0))))
        for role, each in sources.items():
            names, values = on_all_rows(each, panel, role in ("X", "contemporaneous"))
            if role == "state" and len(names) != 1:
                raise DataError(
                    f"`state` must be one column with two values, not {listing(names)}."
                )
            if role in _SINGLE and len(names) != 1:
                raise DataError(f"`{role}` must be one column. Found: {listing(names) or 'none'}.")
            given[role] = Columns(names=names, values=values.copy())  # later fits read them again
        if (names := given["X"].names) and all(map(lag_of, names)):
            raise DataError(
                f"The controls {listing(names, 3)} are lags already. Pass the series themselves: "
                "a local projection builds their lags."
            )
        if named is not None:
            known = given["X"] + given["y"].only([0] * (given["y"].names[0] not in names))
            terms = [str(name).partition("[")[0] for name in known.names]
            places = positions(named, known.names, "contemporaneous", terms)
            given["contemporaneous"] = known.only(list(dict.fromkeys(chain(*places))))
        states, state_labels = _states(given["state"], sources.get("state"), panel)
        return cls(
            given=given,
            states=states,
            state_labels=state_labels,
            panel=panel,
            index=index,
            roles={**roles, **groups, **_panel_defaults(panel, groups, roles)},
            earlier=earlier,
        )

    @property
    def lags(self) -> int:
        return int(self.earlier.shape[1]) - 1

    @cached_property
    def _fixed(self) -> tuple[float, bool] | None:
        """An impact that holds by construction, and whether a contemporaneous series is why.

        The outcome may be the shock or such a series, or a change in one, or their difference.
        """
        given, earlier = self.given, self.earlier[:, :-1]
        y, d, now = (given[role].values for role in ("y", "d", "contemporaneous"))
        past = (given["y"] + given["d"]).lags(earlier).values
        if not np.isnan(alone := exact_fits(y, past, d[:, None])[0, 0]):
            return float(alone), False
        lags = lagged(now, earlier).reshape(len(y), -1, self.lags) if now.size else now[:, :, None]
        found = exact_fits(y, past, np.dstack([np.broadcast_to(d, now.shape), now, lags]))[:, 0]
        return next(((float(each), True) for each in found if not np.isnan(each)), None)

    @property
    def impact(self) -> float | None:
        return self._fixed and self._fixed[0]

    @property
    def first(self) -> int:
        """The first horizon that has anything to estimate."""
        return int(self.impact is not None)

    @cached_property
    def _others(self) -> Columns:
        """The series whose lags are candidates."""
        given = self.given
        others = given["X"] + given["contemporaneous"].without(given["X"])
        return others.without(given["y"]).without(given["d"]).without(given["instrument"])

    def _own(self, role: str, *taken: str) -> Columns:
        names = [name for each in taken for name in self.given[each].names]
        return self.given[role].renamed([*self._others.names, *names], role)

    @cached_property
    def _now(self) -> Columns:
        return self.given["contemporaneous"].without(self.given["y"])

    @property
    def latest(self) -> list[list[Hashable]]:
        """The names of the contemporaneous series with their first lags, and of all first lags."""
        now = self._now.names
        return [now + lag_names(now, [1]), lag_names(self._others.names, [1])]

    def in_state(self, name: Hashable, state: int) -> Hashable:
        return name if self.state_labels is None else f"{name} if {self.states.names[state]}"

    def _by_state(self, columns: Columns) -> Columns:
        if self.state_labels is None:
            return columns
        names = [self.in_state(name, k) for k in (0, 1) for name in columns.names]
        values = [columns.values * weight[:, None] for weight in self.states.values.T]
        return Columns(names=names, values=np.hstack(values))

    def sample(self, instrumented: bool, quiet: bool = False) -> Sample:
        """That of the one-step equations."""
        given, earlier = self.given, self.earlier[:, :-1]
        own = self._own("d")
        if given["instrument"].without(given["d"]).names:
            own += self._own("instrument", "d")
        if given["y"].without(given["d"]).names:
            own += self._own("y", "d", "instrument")
        always = own.lags(earlier)
        if self._fixed and self._fixed[1]:
            known = given["y"].values - self._fixed[0] * given["d"].values
            always += Columns(names=self._own("y", "d").names, values=known)
        if self.state_labels is not None:
            self._check_states(always)
        always = given["always"] + given["state"] + self._by_state(always)
        y = lagged(given["y"].values, self.panel.earlier(-self.first)[:, None])
        variables = {"y": Columns(names=given["y"].names, values=y)}
        variables["d"] = self._by_state(given["d"])
        if instrumented:
            z = given["instrument"] if given["instrument"].names else given["d"]
            variables["instrument"] = self._by_state(z)
        variables["X"] = self._by_state(self._others.lags(earlier) + self._now)
        sample = self._build(variables, always)
        if not quiet:
            early = int((earlier.min(axis=1) < 0).sum())  # rows that no data could have saved
            rows = sample.rows
            missing = {name: count for name, count in rows.missing.items() if count > early}
            warn_of_loss(
                rows.lost.get(Loss.MISSING, 0) - early, rows.total, missing or rows.missing
            )
        return sample

    def _check_states(self, own: Columns) -> None:
        known = ~np.isnan((own + self.given["d"]).values).any(axis=1)
        counts = (self.states.values[known] > 0).sum(axis=0)
        if counts.min() <= len(own.names) + SPARE:
            raise DataError(
                f"The state {self.states.names[counts.argmin()]!r} has {counts.min()} rows, which "
                f"are too few for its own coefficients on {len(own.names)} lags."
            )

    def granger_sample(self) -> Sample:
        """The cause's lags are the treatments. One more of them allows for unit roots.

        A series that only restates the cause, as its change does, is no control.
        """
        earlier, cause = self.earlier, self._own("d")
        always = self.given["always"] + self._own("y", "d").lags(earlier[:, :-1])
        always += cause.lags(earlier[:, -1:], self.lags + 1)
        others, own = self._others, np.c_[cause.values, lagged(cause.values, earlier[:, :1])]
        apart = np.isnan(
            exact_fits(others.values, own[:, :0], own[:, None])[: len(others.names), 0]
        )
        variables = {
            "y": self.given["y"],
            "d": cause.lags(earlier[:, :-1]),
            "X": others.only(np.flatnonzero(apart).tolist()).lags(earlier[:, :-1]),
        }
        return self._build(variables, always)

    def _build(self, variables: Mapping[str, Columns], always: Columns) -> Sample:
        def wrapped(columns: Columns) -> Numbers:
            return Numbers(columns.names, True, columns.values, self.index)

        weights = wrapped(self.given["weights"]) if self.given["weights"].names else None
        roles = {**self.roles, "always": wrapped(always), "weights": weights}
        return build_sample({k: wrapped(v) for k, v in variables.items()}, roles, attrition=True)

    def paths(self, sample: Sample, horizons: int, summed: Sequence[str]) -> Paths:
        """What follows the sample's rows. The roles that are `summed` add up over the horizons."""
        rows = sample.rows.positions
        later = np.array([self.panel.earlier(-h)[rows] for h in range(horizons + 1)])
        roles = summed or ["y"]
        values = np.stack([np.append(self.given[k].values, np.nan)[later] for k in roles], axis=1)
        places = np.full(self.panel.n + 1, -1)
        places[rows] = np.arange(len(rows))
        return Paths(
            values=values.cumsum(axis=0) if summed else values,
            states=self.states.values[rows].T,
            later=places[later],
            periods=self.panel.periods[rows],
            first=self.first,
        )


def _are_names(variables: Mapping[str, Any]) -> bool:
    given = variables["contemporaneous"]
    if isinstance(given, list | tuple | pd.Index):
        return all(isinstance(each, str) for each in given) or (
            np.ndim(given) == 1 and len(given) != len(variables["y"])
        )
    return isinstance(given, str)


def _states(state: Columns, given: Source | None, panel: Panel) -> tuple[Columns, pd.Index | None]:
    """Each state's weight in each row, and its label."""
    if given is None:
        return Columns(names=[""], values=np.ones((panel.n, 1))), None
    name, levels, s = state.names[0], [0, 1], state.values
    known = np.flatnonzero(~np.isnan(s[:, 0]))
    if not isinstance(given, Numbers):
        for column, own in given.encode(known, panel, False).recipe.levels.items():
            name, levels = column, own.tolist()
    elif len(found := np.unique(s[known])) == 2 and (found[0] < 0 or found[1] > 1):
        levels = pd.to_numeric(found, downcast="integer").tolist()
        s = (s - found[0]) / np.ptp(found)
    if not len(known) or not 0 <= s[known].min() < s[known].max() <= 1:
        raise DataError(
            f"The state {name!r} must have two values, as 0 and 1 or as labels, or be a "
            "probability between 0 and 1."
        )
    names: list[Hashable] = [f"{name} = {level}" for level in levels]
    return Columns(names=names, values=np.hstack([1 - s, s])), pd.Index(levels, name=name)


def _panel_defaults(
    panel: Panel, groups: Mapping[str, Labels], roles: Mapping[str, Any]
) -> dict[str, Labels]:
    """Each unit has its own intercept, and a period's rows may share a shock."""
    if panel.units is None or len(panel.labels) < 2:
        return {}
    found, absorb = {}, groups.get("absorb")
    if "cluster" not in groups and roles["hac"] is None:
        periods = pd.DataFrame({panel.time or "time": panel.periods})
        found["cluster"] = Labels(frame=periods, ways=[tuple(periods)], index=None)
    has_units = absorb and any(constant_within(panel.units, way) for way in absorb.codes)
    if roles["intercept"] and not has_units:
        name, unit = panel.unit or "unit", panel.labels.array.take(panel.units, allow_fill=True)
        frame = pd.DataFrame(index=range(panel.n)) if absorb is None else absorb.frame.copy()
        frame[name] = unit
        ways = [(name,), *(absorb.ways if absorb else ())]
        found["absorb"] = Labels(frame=frame, ways=ways, index=None)
    return found
