"""One sample for all steps: which rows, which columns, and the design that they make."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints, aligned
from econshrink.core import parallel
from econshrink.core.design.dependence import Clustered, Dependence, Serial, TwoWay
from econshrink.core.design.design import Design, Prepared, prepare
from econshrink.core.design.effects import Effects
from econshrink.core.design.families import Outcome
from econshrink.engine.columns import transpose
from econshrink.errors import DataError, check_count, listing, suggestion

from .checks import check_coding, check_family, check_names, check_targets
from .frames import is_sparse
from .labels import Labels, Levels, labels
from .rows import Rows, choose_rows
from .sources import Block, Recipe, Source, source

INTERCEPT = "Intercept"
_STEMS = {"y": "y", "d": "d", "X": "x", "Z": "z", "instrument": "z", "always": "w"}
CANDIDATES = ("X", "Z")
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
    raw: Floats | None  # if asked for: the variables and then `always`, as given

    @property
    def design(self) -> Design:
        return self.prepared.design

    def columns(self, role: str) -> Ints:
        """A role's positions in the design."""
        return np.arange(self.spans[role].start, self.spans[role].stop)

    @property
    def candidates(self) -> range:
        """The positions of the candidate controls and instruments."""
        return range(len(self.prepared.overlap), len(self.names))

    def named(self, positions: Any) -> list[Hashable]:
        return [self.names[j] for j in positions]

    def row_labels(self, given: Any, option: str) -> Ints:
        """Code a label for each row of the data as given, such as its fold, on the sample."""
        wrapped = labels(given, option)
        if len(wrapped) != self.rows.total or len(wrapped.ways) > 1:
            raise DataError(f"`{option}` needs one label for each of {self.rows.total:,} rows.")
        index = self.rows.index
        if wrapped.index is not None and index is not None and not index.equals(wrapped.index):
            raise DataError(
                f"The index of `{option}` differs from that of the data. Align them first."
            )
        codes = np.asarray(
            pd.factorize(wrapped.frame.iloc[self.rows.positions, 0], sort=True)[0], np.int64
        )
        if codes.min() < 0 or codes.max() == 0:
            raise DataError(f"`{option}` has missing labels, or only one.")
        check_whole_clusters(codes, self.design.dependence, option)
        return codes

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


def check_whole_clusters(folds: Ints, dependence: Dependence, option: str) -> None:
    """Refuse folds that split a cluster. The rows are in the order of their clusters."""
    for clusters in dependence.groups[:1]:
        if np.diff(folds)[np.diff(clusters) == 0].any():
            raise DataError(f"`{option}` splits a cluster, so test rows would leak into the fit.")


def build_sample(
    variables: Mapping[str, Any],
    roles: Roles,
    *,
    family: str = "gaussian",
    offset: Any = None,
    keep_raw: bool = False,
    keep_sparse: bool = False,
    separated: Ints | None = None,
) -> Sample:
    """Clean the data. `variables` has the outcome first, then other targets, then candidates."""
    for unknown in roles.keys() - Roles.__annotations__:
        hint = suggestion(unknown, Roles.__annotations__)
        raise TypeError(f"This model got an unexpected keyword argument {unknown!r}.{hint}")
    always, absorb, cluster, weights = map(roles.get, ("always", "absorb", "cluster", "weights"))
    intercept, drop_singletons = roles.get("intercept", True), roles.get("drop_singletons", True)
    if absorb is not None and not intercept:
        raise ValueError(
            "Fixed effects include an intercept, so it cannot be left out with `absorb`."
        )
    if family == "gaussian" and offset is not None:
        raise ValueError(
            "`offset` is for a likelihood. With least squares, subtract it from the outcome."
        )
    if family != "gaussian" and absorb is not None:
        raise ValueError(
            f"`absorb` is for least squares: demeaning does not remove effects from a {family} "
            "model. Put their dummies in `always`."
        )
    keep_sparse &= family == "gaussian" and absorb is None and bool(intercept)
    given = {**variables, "always": always, "weights": weights, "offset": offset}
    sources: dict[str, Source] = {
        role: source(value, role, _STEMS.get(role, role), keep_sparse and role == "X")
        for role, value in given.items()
        if value is not None or role in ("y", "d", "Z")
    }
    grouping = {"absorb": absorb, "cluster": cluster}
    groups = {role: labels(value, role) for role, value in grouping.items() if value is not None}
    rows, blocks, codes = choose_rows(sources, groups, drop_singletons, separated)
    for role in _SINGLE:
        if role in blocks and (
            len(blocks[role].names) != 1 or blocks[role].terms not in (None, blocks[role].names)
        ):
            found = listing(blocks[role].terms or blocks[role].names) or "none"
            raise DataError(f"`{role}` must be one column of numbers. Found: {found}.")

    n, role_names = len(rows.positions), {role: each.names for role, each in groups.items()}
    dependence = dependence_of(n, codes.get("cluster"), groups.get("cluster"), roles.get("hac"))
    effects = Effects(codes["absorb"], drop_singletons) if "absorb" in codes else None
    check_coding(blocks, intercept)
    recipes = {role: block.recipe for role, block in blocks.items()}
    role_names |= {role: [str(blocks[role].names[0])] for role in _SINGLE if role in blocks}
    single = {role: blocks[role].values[blocks[role].rows, 0] for role in _SINGLE if role in blocks}
    extra, blocks = (
        blocks.get("always"),
        {role: blocks[role] for role in variables if role in blocks},
    )
    names: list[Hashable] = []
    terms: list[Hashable] = []
    spans = {}
    for role in variables:
        block = blocks.get(role)
        spans[role] = range(len(names), len(names) + (len(block.names) if block else 0))
        if block:
            names += block.names
            terms += block.terms or block.names
    leading = sum(len(span) for role, span in spans.items() if role not in CANDIDATES)
    prepared = prepare(
        _stack(list(blocks.values()), n),
        _stack([extra], n)[:, :n] if extra else np.empty((0, n)),
        single["weights"] if "weights" in single else np.ones(n),
        intercept,
        dependence,
        effects,
        leading=leading,
    )
    centred = intercept and not effects
    if family != "gaussian":
        check_family(single["y"], names[0], family)
        outcome = Outcome(family == "binomial", single["y"], single.get("offset", np.zeros(n)))
        prepared = replace(prepared, design=replace(prepared.design, outcome=outcome))
    sample = Sample(
        prepared,
        rows,
        single["y"],
        names,
        spans,
        terms,
        [INTERCEPT] * centred + (extra.names if extra else []),
        centred,
        recipes,
        role_names,
        groups["absorb"].levels(rows.positions, effects.codes) if effects else [],
        np.hstack([b.values[b.rows] for b in (*blocks.values(), extra) if b]) if keep_raw else None,
    )
    check_names(names, sample.unpenalized, prepared.design.scale, leading)
    check_targets(prepared, names, spans, sample.unpenalized, role_names.get("absorb", []))
    return sample


def _stack(blocks: list[Block], n: int) -> Any:
    """Copy the blocks' columns into the rows of one padded matrix, or of a sparse one."""
    if is_sparse(blocks[-1].values):
        from scipy.sparse import csr_array, vstack

        return vstack([csr_array(block.values[block.rows].T) for block in blocks], "csr")
    out, top = aligned(sum(len(block.names) for block in blocks), n), 0
    for block in blocks:
        part = out[top : top + len(block.names)]
        top += len(part)
        by_row = len(part) > 1 and block.values.flags.c_contiguous
        copy = partial(_transpose if by_row else _copy, block, part)
        parallel.share(copy, 0, n if by_row else len(part), part.size)
    return out


def _transpose(block: Block, out: Floats, low: int, high: int) -> None:
    frozen = block.values.view()
    frozen.flags.writeable = False  # one compiled version serves read-only input too
    transpose(frozen, block.rows, low, high, out)


def _copy(block: Block, out: Floats, low: int, high: int) -> None:
    values, rows = block.values[:, low:high].T, block.rows
    if high - low > 1 and len(block.values) == len(rows) and (rows[1:] > rows[:-1]).all():
        out[low:high, : len(rows)] = values
    else:
        for line, column in zip(out[low:high], values, strict=True):
            line[: len(rows)] = column[rows]


def dependence_of(
    n: int, codes: Ints | None, cluster: Labels | None, hac: int | None
) -> Dependence:
    """Return how n rows depend on each other, given their sorted cluster codes or their lags."""
    if hac is not None:
        check_count("hac", hac, 0)
        if cluster is not None:
            raise ValueError("Use `cluster` or `hac`, not both: clusters allow serial correlation.")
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
