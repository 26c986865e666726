"""Reads a panel with staggered adoption from the data as users hold it."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Ints, record
from econshrink.core.design.dependence import Clustered, Dependence, recode
from econshrink.core.design.effects import constant_within
from econshrink.data.arms import control_first
from econshrink.data.build import one_column
from econshrink.data.labels import Labels, labels
from econshrink.data.panel import Panel
from econshrink.data.rows import Rows, check_aligned, choose_rows
from econshrink.data.sources import Block, Source, source
from econshrink.errors import DataError, listing
from econshrink.limits import check_size

from .controls import Layout, read_controls
from .units import NEVER, Units

_SPARE_CLUSTERS = 10  # beyond one for each cohort, so that no control follows them by chance
_STEMS = {"y": "y", "d": "d", "X": "x", "always": "w", "weights": "weights"}


@record
class Study:
    """The panel, with the names and rows that a result reports."""

    units: Units
    rows: Rows
    unit_of: Ints  # each row's place among the units
    labels: pd.Index  # of those units
    outcome: Hashable
    treatment: Hashable
    role_names: dict[str, str]

    @cached_property
    def dates(self) -> dict[int, Hashable]:
        """Each period's label."""
        panel = self.rows.panel
        assert panel.ranks is not None
        ranks, first = np.unique(panel.ranks, return_index=True)
        known = ranks >= 0
        return dict(zip(panel.periods[first[known]].tolist(), panel.dates.tolist(), strict=True))

    @cached_property
    def dependence(self) -> Clustered:
        """That of the rows."""
        return Clustered(n=len(self.unit_of), codes=self.units.clusters[self.unit_of])


def read_study(y: Any, d: Any, X: Any, roles: Mapping[str, Any]) -> Study:
    given = {"y": y, "d": d, "X": X, "always": roles["always"], "weights": roles["weights"]}
    sources = {k: source(v, k, _STEMS[k]) for k, v in given.items() if v is not None or k in "yd"}
    groups = {k: labels(roles[k], k) for k in ("unit", "time", "cluster") if roles[k] is not None}
    check_aligned({**sources, **groups})
    offered: dict[str, Source] = {
        role: sources.pop(role) for role in ("always", "X") if role in sources
    }
    sources["d"] = control_first(sources["d"], None)[0]
    rows, blocks, codes = choose_rows(sources, groups, False, None, (), False)
    panel, positions = rows.panel, rows.positions
    if panel.units is None or panel.ranks is None:
        raise DataError("An event study needs `unit` and `time`, or a (unit, time) index.")
    if min(panel.units[positions].min(), panel.ranks[positions].min()) < 0:
        raise DataError("The index has missing units or dates. Drop those rows.")
    cohorts = _cohorts(sources["d"], blocks["d"], rows)
    unit_of, present = pd.factorize(panel.units[positions])
    periods, period_of = np.unique(panel.periods[positions], return_inverse=True)
    check_size(len(present), len(periods), "The panel, by unit and period,")
    layout = Layout(period_of=period_of, unit_of=unit_of, shape=(len(periods), len(present)))
    outcome = np.full(layout.shape, np.nan)
    outcome[period_of, unit_of] = one_column(blocks["y"], "y")
    if np.count_nonzero(~np.isnan(outcome)) < len(positions):
        raise DataError(_repeated(panel, positions))
    if np.nanmin(outcome) == np.nanmax(outcome):
        raise DataError(f"The outcome {blocks['y'].names[0]!r} is constant in the sample.")
    weights = np.ones((1, len(present)))
    if "weights" in blocks:
        weights = layout.spread(one_column(blocks["weights"], "weights")[:, None])[:, 0]
    untreated = (panel.units >= 0) & (panel.periods >= 0) & (panel.periods < cohorts[panel.units])
    parts, controls = read_controls(offered, groups, rows, layout, untreated)
    units = Units(
        periods=periods,
        cohorts=cohorts[present],
        outcome=outcome,
        weights=weights,
        controls=controls,
        known=np.broadcast_to(~np.isnan(controls[:, :1]).any(axis=1), layout.shape),
        names=[name for block in parts.values() for name in block.names],
        n_always=len(parts["always"].names) if "always" in parts else 0,
        dependence=_dependence(
            codes.get("cluster"), groups.get("cluster"), unit_of, panel, positions
        ),
    )
    _check_controls(units)
    named = {role: names[0] for role, names in panel.role_names.items()}
    named |= {"cluster": groups["cluster"].names[0]} if "cluster" in groups else {}
    named |= {"weights": str(blocks["weights"].names[0])} if "weights" in blocks else {}
    return Study(
        units=units,
        rows=rows,
        unit_of=unit_of,
        labels=panel.labels[present],
        outcome=blocks["y"].names[0],
        treatment=blocks["d"].names[0],
        role_names=named,
    )


def _repeated(panel: Panel, positions: Ints) -> str:
    assert panel.units is not None
    pairs = pd.MultiIndex.from_arrays([panel.units[positions], panel.periods[positions]])
    twice = panel.labels[np.unique(panel.units[positions][pairs.duplicated()])]
    return (
        f"The units {listing(twice, 4)} of {panel.unit!r} have several rows for one "
        f"{panel.time!r}. Name a finer `unit`, or average repeated cross-sections by unit and "
        "period, with their sizes as `weights`."
    )


def _cohorts(given: Source, block: Block, rows: Rows) -> Ints:
    """Each unit's first treated period. A row that lacks only other columns still shows it."""
    panel, positions = rows.panel, rows.positions
    assert panel.units is not None
    if len(positions) < rows.total:
        known = ~np.any([panel.units < 0, panel.periods < 0, *given.missing().values()], axis=0)
        positions = np.flatnonzero(known)
        block = given.encode(positions, panel, False)
    values = block.values[block.rows]
    defined = ~np.isnan(values).any(axis=1)
    positions, values = positions[defined], values[defined]
    name = listing(dict.fromkeys(block.terms or block.names)) or "given"
    if values.shape[1] != 1 or not ((values == 0) | (values == 1)).all():
        raise DataError(
            f"The treatment {name} must be one column that is 0 before a unit adopts, and 1 from "
            "then on. If you have the date of adoption, compare each row's date with it."
        )
    units, periods, on = panel.units[positions], panel.periods[positions], values[:, 0] == 1
    cohorts = np.full(len(panel.labels), NEVER)
    np.minimum.at(cohorts, units[on], periods[on])
    name += f", with {block.names[0]!r} as 1," if block.terms not in (None, block.names) else ""
    if (off := ~on & (periods > cohorts[units])).any():
        raise DataError(
            f"The treatment {name} switches off in {listing(panel.labels[np.unique(units[off])])} "
            f"of {panel.unit!r}. An event study needs it to stay on. Drop those units, or keep it "
            "at 1 to estimate the effect of having been treated."
        )
    if not (~on & (cohorts[units] < NEVER)).any():
        raise DataError(
            f"No unit of {panel.unit!r} goes from 0 to 1 in the treatment {name}. It must be 0 "
            "before a unit adopts, so multiply a dummy for the group by one for the later periods. "
            "In repeated cross-sections, first average the rows by group and period."
        )
    return cohorts


def _dependence(
    codes: Ints | None, cluster: Labels | None, unit_of: Ints, panel: Panel, positions: Ints
) -> Dependence:
    count = int(unit_of.max()) + 1
    if codes is None or cluster is None:
        return Dependence(n=count)
    if len(codes) > 1:
        raise DataError(f"An event study takes one `cluster` column, not {listing(cluster.names)}.")
    homes = np.empty(count, np.int64)
    homes[unit_of] = codes[0]
    if (moved := homes[unit_of] != codes[0]).any():
        assert panel.units is not None
        movers = panel.labels[np.unique(panel.units[positions[moved]])]
        raise DataError(
            f"`cluster` must hold whole units, but {cluster.names[0]!r} changes within "
            f"{listing(movers, 4)} of {panel.unit!r}. Give each unit one cluster."
        )
    return Dependence(n=count) if homes[-1] + 1 == count else Clustered(n=count, codes=homes)


def _check_controls(units: Units) -> None:
    """Refuse a control that only restates when units adopt, as `.` may bring in."""
    rows, values, _ = units.earliest()
    cohorts = recode(units.cohorts[rows])
    if len(np.unique(units.clusters[rows])) < cohorts.max(initial=0) + _SPARE_CLUSTERS:
        return
    pairs = zip(units.names, values, strict=True)
    fixed = ((name, own) for name, own in pairs if constant_within(own, cohorts))
    if found := [name for name, own in fixed if len(np.unique(own)) > 2]:  # a dummy may be a place
        raise DataError(
            f"The control {listing(found)} only restates when units adopt the treatment, so no "
            "untreated unit is like a treated one in it. Remove it."
        )
