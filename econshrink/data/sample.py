"""One sample for all steps: which rows, which columns, and the design that they make."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from ..engine.columns import transpose
from ..engine.jit import Floats, Ints, aligned
from ..errors import DataError, check_count, listing, suggestion
from ..methods.dependence import Clustered, Dependence, Serial, TwoWay
from ..methods.design import Design, Prepared, prepare
from ..methods.effects import Effects
from .checks import check_names, check_targets
from .labels import Labels, Levels, labels
from .rows import Rows, choose_rows
from .sources import Block, Recipe, Source, source

INTERCEPT = "Intercept"
_STEMS = {"y": "y", "d": "d", "X": "x", "Z": "z", "always": "w"}
_SINGLE = ("y", "weights", "offset")


class Roles(TypedDict, total=False):
    """The roles that every regression model takes."""

    always: Any
    absorb: Any
    cluster: Any
    weights: Any
    hac: int | None
    intercept: bool
    drop_singletons: bool


@dataclass(frozen=True, eq=False)
class Sample:
    """The design, with the names and counts that a result reports."""

    prepared: Prepared
    rows: Rows
    outcome: Floats  # as given
    names: list[Hashable]  # of the design's variables
    spans: dict[str, range]  # each role's place among them
    terms: list[Hashable]  # what each variable came from: a categorical, for its dummies
    unpenalized: list[Hashable]  # the intercept, then `always`
    intercept: bool  # whether it is among them
    recipes: dict[str, Recipe]
    role_names: dict[str, list[str]]  # for absorb, cluster and weights
    levels: list[Levels]  # of the absorbed effects

    @property
    def design(self) -> Design:
        return self.prepared.design

    def columns(self, role: str) -> Ints:
        """A role's positions in the design."""
        return np.arange(self.spans[role].start, self.spans[role].stop)

    def named(self, positions: Any) -> list[Hashable]:
        return [self.names[j] for j in positions]

    @cached_property
    def standard(self) -> Floats:
        """Each variable's standard deviation over its scale: one, unless nothing centred it."""
        design = self.design
        if self.intercept or design.effects:
            return np.ones(len(self.names))
        mean = design.values @ np.sqrt(design.weights) / design.n
        variance: Floats = 1 - mean**2
        return np.sqrt(np.where(variance > 1e-13, variance, 0.0))

    def positions(self, names: Any, role: str, option: str) -> list[list[int]]:
        """Find some of a role's columns by name; a categorical's name means all its dummies."""
        places: dict[Hashable, list[int]] = {}
        for j in self.spans[role]:
            for key in {self.names[j], self.terms[j]}:
                places.setdefault(key, []).append(j)
        names = [names] if isinstance(names, str) else list(names)
        unknown = [name for name in names if name not in places]
        if unknown:
            hint = suggestion(unknown[0], places)
            raise DataError(f"`{option}` names {listing(unknown)}, not among the candidates.{hint}")
        return [places[name] for name in names]


def build_sample(
    variables: Mapping[str, Any],
    *,
    always: Any = None,
    absorb: Any = None,
    cluster: Any = None,
    weights: Any = None,
    hac: int | None = None,
    intercept: bool = True,
    drop_singletons: bool = True,
) -> Sample:
    """Clean the data. `variables` has the outcome first, then other targets, then candidates."""
    if hac is not None:
        check_count("hac", hac, 0)
        if cluster is not None:
            raise ValueError("Use `cluster` or `hac`, not both: clusters allow serial correlation.")
    if absorb is not None and not intercept:
        raise ValueError(
            "Fixed effects include an intercept, so it cannot be left out with `absorb`."
        )
    given = {**variables, "always": always, "weights": weights}
    sources: dict[str, Source] = {
        role: source(value, role, _STEMS.get(role, role))
        for role, value in given.items()
        if value is not None or role in ("y", "d")
    }
    grouping = {"absorb": absorb, "cluster": cluster}
    groups = {role: labels(value, role) for role, value in grouping.items() if value is not None}
    rows, blocks, codes = choose_rows(sources, groups, drop_singletons)
    for role in _SINGLE:
        if role in blocks and (
            len(blocks[role].names) != 1 or blocks[role].terms not in (None, blocks[role].names)
        ):
            found = listing(blocks[role].terms or blocks[role].names) or "none"
            raise DataError(f"`{role}` must be one column of numbers. Found: {found}.")

    n, role_names = len(rows.positions), {role: each.names for role, each in groups.items()}
    dependence = _dependence(n, codes.get("cluster"), groups.get("cluster"), hac)
    effects = Effects(codes["absorb"], drop_singletons) if "absorb" in codes else None
    weight, extra = blocks.pop("weights", None), blocks.pop("always", None)
    if weight:
        role_names["weights"] = [str(weight.names[0])]
    names: list[Hashable] = []
    terms: list[Hashable] = []
    spans = {}
    for role in variables:
        block = blocks.get(role)
        spans[role] = range(len(names), len(names) + (len(block.names) if block else 0))
        if block:
            names += block.names
            terms += block.terms or block.names
    leading = sum(len(span) for role, span in spans.items() if role not in ("X", "Z", "offset"))
    prepared = prepare(
        _stack(list(blocks.values()), n),
        _stack([extra], n)[:, :n] if extra else np.empty((0, n)),
        weight.values[weight.rows, 0] if weight else np.ones(n),
        intercept,
        dependence,
        effects,
        leading=leading,
    )
    centred = intercept and not effects
    recipes = {role: block.recipe for role, block in blocks.items()}
    sample = Sample(
        prepared,
        rows,
        blocks["y"].values[blocks["y"].rows, 0],
        names,
        spans,
        terms,
        [INTERCEPT] * centred + (extra.names if extra else []),
        centred,
        recipes | ({"always": extra.recipe} if extra else {}),
        role_names,
        groups["absorb"].levels(rows.positions, effects.codes) if effects else [],
    )
    check_names(names, sample.unpenalized, prepared.design.scale, leading)
    check_targets(prepared, names, spans, sample.unpenalized, role_names.get("absorb", []))
    return sample


def _stack(blocks: list[Block], n: int) -> Floats:
    """Copy the blocks' columns into the rows of one padded matrix."""
    out, top = aligned(sum(len(block.names) for block in blocks), n), 0
    for block in blocks:
        values, part = block.values, out[top : top + len(block.names)]
        top += len(part)
        if len(part) > 1 and values.flags.c_contiguous:
            frozen = values.view()
            frozen.flags.writeable = False  # one compiled version serves read-only input too
            transpose(frozen, block.rows, part)
        elif len(part) > 1 and len(values) == n and (block.rows[1:] > block.rows[:-1]).all():
            part[:, :n] = values.T
        else:
            for row, column in zip(part, values.T, strict=True):
                row[:n] = column[block.rows]
    return out


def _dependence(n: int, codes: Ints | None, cluster: Labels | None, hac: int | None) -> Dependence:
    if codes is None or cluster is None:
        if hac is not None and hac >= n - 1:
            raise DataError(f"hac={hac} lags is too many for {n} rows.")
        return Serial(n, hac) if hac else Dependence(n)
    if len(codes) > 2:
        raise DataError(f"`cluster` takes one or two columns, not {listing(cluster.names)}.")
    for name, way in zip(cluster.names, codes, strict=True):
        if way.max() == 0:
            raise DataError(f"Column {name!r} has only one cluster. Inference needs several.")
    return Clustered(n, codes[0]) if len(codes) == 1 else TwoWay(n, codes[0], codes[1])
