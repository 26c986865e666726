"""Direct forecasts out of sample, from a model that is fitted anew at each origin."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints, record
from econshrink.base.evaluation import ACTUAL, Evaluation
from econshrink.core import parallel
from econshrink.core.design.design import Design
from econshrink.core.design.likelihood import LikelihoodDesign
from econshrink.data.lags import lag_of, read_orders, steps_back
from econshrink.data.prediction import own_index
from econshrink.data.sample import Sample
from econshrink.errors import ConvergenceError, DataError, check_count, listing
from econshrink.limits import check_size

from . import rivals

_LEAST_ROWS = 10  # to train on
_LEAST_LAGS, _MOST_LAGS = 4, 12  # that the autoregression may choose among


@record
class Forecaster:
    """A model's rows on the time line. A row's columns are known `delay` periods before it."""

    model: Any
    options: Mapping[str, Any]
    delay: int
    post: bool
    cumulative: bool

    @property
    def sample(self) -> Sample:
        return self.model.sample  # type: ignore[no-any-return]

    @cached_property
    def periods(self) -> Ints:
        return self.sample.rows.panel.periods[self.sample.rows.positions]

    def ahead(self, horizon: int) -> Ints:
        """For each row, the sample's row that many periods after its origin, or -1."""
        rows = self.sample.rows
        places = np.full(rows.total + 1, -1)
        places[rows.positions] = np.arange(len(rows.positions))
        return places[rows.panel.earlier(self.delay - horizon)[rows.positions]]

    def outcome(self, horizon: int) -> Floats:
        return np.append(self.sample.outcome, np.nan)[self.ahead(horizon)]

    def target(self, horizon: int) -> Floats:
        steps = range(1 if self.cumulative else horizon, horizon + 1)
        return np.asarray(np.sum([self.outcome(step) for step in steps], axis=0))

    @cached_property
    def groups(self) -> Ints:
        effects = self.sample.design.effects
        return effects.codes[0] if effects else np.zeros(len(self.periods), np.int64)

    @cached_property
    def _lags(self) -> list[tuple[str, int] | None]:
        return list(map(lag_of, self.sample.names_of("X")))

    @cached_property
    def own_lags(self) -> Floats:
        """As far back as the model's own columns reach."""
        reach = max((each[1] for each in self._lags if each), default=0) - self.delay + 1
        return np.array([self.outcome(-k) for k in range(np.clip(reach, _LEAST_LAGS, _MOST_LAGS))])

    @cached_property
    def series(self) -> Floats:
        """Each series' latest value, for the factors, up to its units and any fixed effects."""
        sample, design, latest = self.sample, self.sample.design, dict[str, tuple[int, int]]()
        for j, found in zip(sample.columns("X").tolist(), self._lags, strict=True):
            name, lag = found or (str(sample.names[j]), 0)
            latest[name] = min(latest.get(name, (lag, j)), (lag, j))
        columns = np.array([j for _, j in latest.values() if design.scale[j]], np.int64)
        check_size(design.n, len(columns), "The factor model")
        return design.restored(columns, np.arange(len(design.explained))) / np.sqrt(design.weights)

    def windows(self, horizon: int, first: int, length: int | None) -> Iterator[Task]:
        """One for each origin from the `first` period on, with the targets known by then."""
        origins, y = self.periods - self.delay, self.target(horizon)
        known, weights = ~np.isnan(y), self.sample.design.weights
        for origin in np.unique(origins[known & (origins >= first)]).tolist():
            age = origin - origins - horizon
            train = np.flatnonzero(known & (age >= 0) & (age < (length or np.inf)))
            test = np.flatnonzero(known & (origins == origin))
            if len(test := test[np.isin(self.groups[test], self.groups[train])]):
                if len(train) < _LEAST_ROWS:
                    raise DataError(
                        f"At horizon {horizon}, a forecast would have only {len(train)} rows to "
                        f"train on. It needs {_LEAST_ROWS}: raise `initial` or `window`."
                    )
                rows = np.r_[train, test]
                own = weights[train] / weights[train].mean()
                window = rivals.Window(
                    rows=rows, count=len(train), weights=own, groups=self.groups[rows]
                )
                yield Task(horizon=horizon, window=window, y=y[rows])

    def forecasts(self, task: Task) -> Floats:
        """What came, the model's forecast and its rivals', with a column for each row."""
        window, sample, model = task.window, self.sample, copy(self.model)
        y, actual = np.split(task.y, [window.count])
        try:
            design = _training(sample.design, window.rows[: window.count], y)
            model.sample = replace(sample, prepared=replace(sample.prepared, design=design))
            model._warns = False
            result = model.fit(**self.options)
        except (DataError, ConvergenceError) as error:
            date = self.dates[self.ahead(task.horizon)[window.rows[-1]]]
            error.args = (f"In the forecast for {date}, {task.horizon} ahead: {error}",)
            raise
        params = result.post_params.to_numpy() if self.post else result._estimate.params
        index = own_index(sample, params, result._reported)[window.rows]
        if design.effects:
            index += window.means((task.y - index)[None])[0]
        others = rivals.forecasts(window, y, self.own_lags, self.series)
        return np.vstack([actual, design.family.mean(index[window.count :]), others])

    @cached_property
    def dates(self) -> pd.Index:
        """Each row's."""
        rows = self.sample.rows
        if rows.panel.ranks is not None:
            return rows.panel.dates[rows.panel.ranks[rows.positions]]
        return pd.Index(rows.positions) if rows.index is None else rows.index[rows.positions]


@record
class Task:
    horizon: int
    window: rivals.Window
    y: Floats  # the target, on the window's rows


def _training(design: Design, rows: Ints, y: Floats) -> Design:
    if design.effects:
        design = replace(design, effects=replace(design.effects, drop_singletons=False))
    design = design.take(rows, design.dependence.subset(rows)).with_outcome(y)
    if not np.ptp(y):
        raise DataError(f"The outcome {design.names[0]!r} has been constant. Raise `initial`.")
    return design


def evaluate(
    forecaster: Forecaster,
    horizons: int | Iterable[int],
    initial: int | None,
    window: int | None,
    n_jobs: int | None,
) -> Evaluation:
    sample = forecaster.sample
    steps_back(sample.rows.panel, [], "Forecasts")
    _check_roles(sample, forecaster.cumulative)
    periods, steps = np.unique(forecaster.periods), read_orders("horizons", horizons, 1)
    initial = len(periods) // 2 if initial is None else initial
    check_count("initial", initial, 1)
    if window is not None:
        check_count("window", window, 1)
    if initial + (last := steps[-1] if isinstance(steps, range) else max(steps)) > len(periods):
        raise DataError(f"{len(periods)} periods are too few for {initial} and {last} more.")
    tasks = [t for h in steps for t in forecaster.windows(h, int(periods[initial - 1]), window)]
    if missed := sorted(set(steps).difference(task.horizon for task in tasks)):
        raise DataError(
            f"Nothing can be forecast at horizon {listing(missed)}: the outcome is missing then, "
            "or the levels of `absorb` are new, as those of a time effect are."
        )
    found = parallel.run(forecaster.forecasts, (), tasks, n_jobs, label="Forecasts")
    ahead = {h: forecaster.ahead(h) for h in steps}
    targets = [ahead[task.horizon][task.window.rows[task.window.count :]] for task in tasks]
    rows, panel = np.concatenate(targets), sample.rows.panel
    levels: dict[Hashable, Any] = {
        "horizon": np.repeat([task.horizon for task in tasks], list(map(len, targets))),
        "date": forecaster.dates[rows],
    }
    if panel.units is not None:
        levels["unit"] = panel.labels[panel.units[sample.rows.positions[rows]]]
    index = pd.MultiIndex.from_arrays(list(levels.values()), names=list(levels))
    labels = [ACTUAL, forecaster.model._full_title, *rivals.NAMES]
    table = pd.DataFrame(np.hstack(found).T, index, labels)
    return Evaluation.of(table, weights=sample.design.weights[rows], label=str(sample.names[0]))


def _check_roles(sample: Sample, cumulative: bool) -> None:
    design = sample.design
    if isinstance(design, LikelihoodDesign):
        if design.effects or "offset" in sample.recipes or cumulative:
            raise ValueError(
                "For a logit or counts, evaluate() takes no `absorb`, `offset` or `cumulative`."
            )
    elif design.effects and len(design.effects.codes) > 1:
        raise ValueError("evaluate() takes one effect in `absorb`, such as a panel's units.")


def read_delay(sample: Sample, given: int | None) -> int:
    """How old a row's newest column is, by the columns' names."""
    if given is not None:
        check_count("delay", given, 0)
        return given
    names = [*sample.names_of("X"), *sample.unpenalized[sample.intercept :]]
    lags = list(filter(None, map(lag_of, names)))
    plain, series = [name for name in names if not lag_of(name)], {each[0] for each in lags}
    least = min((each[1] for each in lags), default=0)
    if not least or series.intersection(map(str, plain)):
        return 0
    if plain:
        raise DataError(
            f"Some columns are lags, but {listing(plain, 3)} may not be, so it is unclear when a "
            f"row is known. Pass delay={least} if those are known in advance, as a trend is, or "
            "delay=0 if they are known in their own period."
        )
    return least
