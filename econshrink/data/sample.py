"""One sample for all steps: which rows, which columns, and the design that they make."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Protocol, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.dependence import Clustered, Dependence, Serial, TwoWay
from econshrink.core.design.design import Design, Prepared, prepare
from econshrink.core.design.duplicates import Duplicates, find_duplicates
from econshrink.core.design.effects import Effects
from econshrink.core.design.families import FAMILIES, FamilyName, Likelihood, Outcome
from econshrink.core.design.variables import stack
from econshrink.errors import DataError, check_choice, check_count, listing

from .checks import check_coding, check_family, check_names, check_targets
from .frames import is_sparse
from .labels import Labels, Levels, labels
from .options import positions
from .roles import GROUPS, SINGLE
from .rows import Rows, choose_rows
from .sources import Block, Recipe, Source, source

INTERCEPT = "Intercept"
_STEMS = {"y": "y", "d": "d", "X": "x", "Z": "z", "instrument": "z", "always": "w"}
CANDIDATES = ("X", "Z")


class _Sparse(Protocol):
    def tocsr(self) -> object: ...


# Columns as users hold them: arrays, frames and series (pandas' or polars'), sparse matrices or
# mappings. With a formula, also text or a list that names columns.
Data: TypeAlias = ArrayLike | Mapping[Any, Any] | Sequence[Any] | _Sparse


class Roles(TypedDict, total=False):
    """The roles that every regression model takes."""

    always: Data | None
    absorb: Data | None
    cluster: Data | None
    weights: Data | None
    hac: int | None
    intercept: bool
    drop_singletons: bool


class FamilyRoles(Roles, total=False):
    """Those of a model that can have a likelihood."""

    family: FamilyName
    offset: Data | None


ROLE_DEFAULTS = dict.fromkeys(Roles.__annotations__) | {"intercept": True, "drop_singletons": True}
FAMILY_DEFAULTS = {"family": "gaussian", "offset": None} | ROLE_DEFAULTS


@record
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

    def having(self, *roles: str) -> Flags:
        """Mark the variables that have one of these roles."""
        marks = np.zeros(len(self.names), bool)
        for span in filter(None, map(self.spans.get, roles)):
            marks[span.start : span.stop] = True
        return marks

    @property
    def candidates(self) -> Flags:
        """Mark the candidate controls and instruments. The targets come before them."""
        return self.having(*CANDIDATES)

    @cached_property
    def duplicates(self) -> Duplicates:
        return find_duplicates(self.design, self.candidates)

    def named(self, variables: Ints | Flags) -> list[Hashable]:
        return self.design.named(variables)

    def names_of(self, role: str) -> list[Hashable]:
        return [self.names[j] for j in self.spans.get(role, ())]

    def by_row(self, values: Floats, name: str | None = None) -> pd.Series:
        """Put a value for each of the design's rows in the data's order, with its index."""
        order = np.argsort(self.rows.positions)
        rows, index = self.rows.positions[order], self.rows.index
        return pd.Series(values[order], rows if index is None else index[rows], name=name)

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
        on_sample = wrapped.frame.iloc[self.rows.positions, 0]
        codes = np.asarray(pd.factorize(on_sample, sort=True)[0], np.int64)
        if codes.min() < 0 or codes.max() == 0:
            raise DataError(f"`{option}` has missing labels, or only one.")
        check_whole_clusters(codes, self.design.dependence, option)
        return codes

    def positions(self, wanted: Iterable[Hashable], option: str) -> Ints:
        """Find candidates by name, in the order given. A categorical's means all its dummies."""
        first = self.spans["X"].start
        places = positions(wanted, self.names[first:], option, self.terms[first:])
        return first + np.array(list(dict.fromkeys(chain.from_iterable(places))), np.int64)


def check_whole_clusters(folds: Ints, dependence: Dependence, option: str) -> None:
    """Refuse folds that split a cluster. The rows are in the order of their clusters."""
    for clusters in dependence.groups[:1]:
        if np.diff(folds)[np.diff(clusters) == 0].any():
            raise DataError(f"`{option}` splits a cluster, so test rows would leak into the fit.")


def build_sample(
    variables: Mapping[str, Any],
    roles: Mapping[str, Any],
    *,
    keep_raw: bool = False,
    keep_sparse: bool = False,
    separated: Ints | None = None,
) -> Sample:
    """Clean the data. `variables` has the outcome first, then other targets, then candidates."""
    roles = {**FAMILY_DEFAULTS, **roles}
    family, absorb, intercept = roles["family"], roles["absorb"], roles["intercept"]
    if absorb is not None and not intercept:
        raise ValueError(
            "Fixed effects include an intercept, so it cannot be left out with `absorb`."
        )
    check_choice("family", family, list(FAMILIES))
    likelihood = each if isinstance(each := FAMILIES[family], Likelihood) else None
    if not likelihood and roles["offset"] is not None:
        raise ValueError(
            "`offset` is for a likelihood. With least squares, subtract it from the outcome."
        )
    if likelihood and absorb is not None:
        raise ValueError(
            f"`absorb` is for least squares: demeaning does not remove effects from a {family} "
            "model. Put their dummies in `always`."
        )
    keep_sparse &= not likelihood and absorb is None and bool(intercept)
    given = {**variables, **{role: roles[role] for role in ("always", "weights", "offset")}}
    sources: dict[str, Source] = {
        role: source(value, role, _STEMS.get(role, role), keep_sparse and role == "X")
        for role, value in given.items()
        if value is not None or role in ("y", "d", "Z")
    }
    groups = {role: labels(roles[role], role) for role in GROUPS if roles[role] is not None}
    drop_singletons = roles["drop_singletons"]
    rows, blocks, codes = choose_rows(sources, groups, drop_singletons, separated)
    singles = {role: blocks[role] for role in SINGLE if role in blocks}
    for role, column in singles.items():
        if len(column.names) != 1 or column.terms not in (None, column.names):
            found = listing(column.terms or column.names) or "none"
            raise DataError(f"`{role}` must be one column of numbers. Found: {found}.")

    n, role_names = len(rows.positions), {role: way.names for role, way in groups.items()}
    dependence = dependence_of(n, codes.get("cluster"), groups.get("cluster"), roles["hac"])
    effects = None
    if "absorb" in codes:
        effects = Effects(codes=codes["absorb"], drop_singletons=drop_singletons)
    check_coding(blocks, intercept)
    recipes = {role: block.recipe for role, block in blocks.items()}
    role_names |= {role: [str(column.names[0])] for role, column in singles.items()}
    single = {role: column.values[column.rows, 0] for role, column in singles.items()}
    extra = blocks.get("always")
    blocks = {role: blocks[role] for role in variables if role in blocks}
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
    parts = filter(None, (*blocks.values(), extra))
    raw = np.hstack([part.values[part.rows] for part in parts]) if keep_raw else None
    prepared = prepare(
        _stack(list(blocks.values()), n),
        names,
        _stack([extra], n)[:, :n] if extra else np.empty((0, n)),
        single["weights"] if "weights" in single else np.ones(n),
        dependence,
        effects,
        intercept=intercept,
        leading=leading,
        raw=raw,
    )
    centred, always_names = intercept and not effects, extra.names if extra else []
    if likelihood:
        check_family(single["y"], names[0], likelihood)
        offset = single.get("offset", np.zeros(n))
        outcome = Outcome(family=likelihood, y=single["y"], offset=offset)
        prepared = replace(prepared, design=prepared.design.with_outcome(outcome))
    sample = Sample(
        prepared=prepared,
        rows=rows,
        outcome=single["y"],
        names=names,
        spans=spans,
        terms=terms,
        unpenalized=[INTERCEPT, *always_names] if centred else list(always_names),
        intercept=centred,
        recipes=recipes,
        role_names=role_names,
        levels=groups["absorb"].levels(rows.positions, effects.codes) if effects else [],
    )
    check_names(names, sample.unpenalized, prepared.design.scale, leading)
    check_targets(prepared, names, spans, sample.unpenalized, role_names.get("absorb", []))
    return sample


def _stack(blocks: list[Block], n: int) -> Any:
    """Copy the blocks' columns into the rows of one padded matrix, or of a sparse one."""
    if is_sparse(blocks[-1].values):
        from scipy.sparse import csr_array, vstack

        return vstack([csr_array(block.values[block.rows].T) for block in blocks], "csr")
    return stack([(block.values, block.rows) for block in blocks], n)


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
        return Serial(n=n, most=hac) if hac else Dependence(n=n)
    if len(codes) > 2:
        raise DataError(f"`cluster` takes one or two columns, not {listing(cluster.names)}.")
    for name, way in zip(cluster.names, codes, strict=True):
        if way.max() == 0:
            raise DataError(f"Column {name!r} has only one cluster. Inference needs several.")
    if len(codes) == 1:
        return Clustered(n=n, codes=codes[0])
    return TwoWay(n=n, codes=codes[0], second=codes[1])
