"""One sample for all steps: which rows, which columns, and the design that they make."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, Protocol, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.design.design import Design, Prepared, prepare
from econshrink.core.design.duplicates import Duplicates, find_duplicates
from econshrink.core.design.effects import Effects
from econshrink.core.design.families import FAMILIES, FamilyName, Likelihood, Outcome
from econshrink.core.design.folds import Folding
from econshrink.core.design.variables import stack
from econshrink.errors import DataError, check_choice, listing
from econshrink.limits import check_size

from .categories import check_labels
from .centring import Centring
from .checks import check_coding, check_family, check_names, check_targets
from .columns import with_nan
from .frames import is_sparse
from .labels import Levels, labels
from .options import positions
from .roles import GROUPS, SINGLE
from .rows import Rows, choose_rows
from .sources import Block, Recipe, Source, source
from .structure import check_hac, check_whole_clusters, dependence_of, serial_dependence
from .treatments import lost_treatments, shared_candidates

INTERCEPT = "Intercept"
_STEMS = {"y": "y", "d": "d", "X": "x", "Z": "z", "instrument": "z", "always": "w"}
CANDIDATES = ("X", "Z", "bases")
_WORKING_COPIES = 1.5  # the standardized matrix, and its single-precision shadow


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
    unit: Data | None
    time: Data | None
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
    unordered: frozenset[Hashable]  # the terms of X whose columns have no natural order
    omitted: dict[Hashable, str]  # treatments that were left out, each with the reason
    unpenalized: list[Hashable]  # the intercept, then `always`
    intercept: bool  # whether it is among them
    recipes: dict[str, Recipe]
    centring: dict[str, Centring]
    role_names: dict[str, list[str]]  # for the roles of labels, and those of one column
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
        on_sample = with_nan(wrapped.frame.iloc[self.rows.positions, 0])
        check_labels(pd.Index(on_sample.unique()), option)
        codes = np.asarray(pd.factorize(on_sample, sort=True)[0], np.int64)
        if codes.min() < 0 or codes.max() == 0:
            raise DataError(f"`{option}` has missing labels, or only one.")
        check_whole_clusters(codes, self.design.dependence, option)
        return codes

    def positions(self, wanted: Iterable[Hashable], option: str) -> Ints:
        """Find candidates by name, in the order given. A categorical's means all its dummies."""
        first, last = self.spans["X"].start, self.spans["X"].stop
        places = positions(wanted, self.names[first:last], option, self.terms[first:last])
        return first + np.array(list(dict.fromkeys(chain.from_iterable(places))), np.int64)


def build_sample(
    variables: Mapping[str, Any],
    roles: Mapping[str, Any],
    *,
    keep_raw: bool = False,
    keep_sparse: bool = False,
    separated: Ints | None = None,
    contrasts: bool = False,
) -> Sample:
    """Clean the data. `variables` has the outcome first, then other targets, then candidates.

    Every level of a categorical is a candidate. With `contrasts`, X leaves out the first levels, so
    that its coefficients can be estimated, and they have the role "bases".
    """
    roles = {**FAMILY_DEFAULTS, **roles}
    likelihood, intercept, hac = _read_options(roles), roles["intercept"], roles["hac"]
    keep_sparse &= not likelihood and roles["absorb"] is None and bool(intercept)
    given = {**variables, **{role: roles[role] for role in ("always", "weights", "offset")}}
    sources: dict[str, Source] = {
        role: source(value, role, _STEMS.get(role, role), keep_sparse and role == "X")
        for role, value in given.items()
        if value is not None or role in ("y", "d", "Z")
    }
    groups = {role: labels(roles[role], role) for role in GROUPS if roles[role] is not None}
    drop_singletons, all_levels = roles["drop_singletons"], () if contrasts else CANDIDATES
    rows, blocks, codes = choose_rows(
        sources, groups, drop_singletons, separated, all_levels, by_time=hac is not None
    )
    check_coding(blocks, all_levels, intercept)
    single = {role: _one_column(blocks[role], role) for role in SINGLE if role in blocks}
    n, recipes = len(rows.positions), {role: block.recipe for role, block in blocks.items()}
    role_names = {role: way.names for role, way in groups.items()}
    role_names |= {role: [str(blocks[role].names[0])] for role in single}
    dependence = dependence_of(n, codes.get("cluster"), groups.get("cluster"))
    if hac is not None:
        dependence = serial_dependence(rows.panel, rows.positions, hac)
    effects = None
    if "absorb" in codes:
        effects = Effects(codes=codes["absorb"], drop_singletons=drop_singletons)
    extra, own = blocks.get("always"), {role: blocks.get(role) for role in variables}
    if contrasts and blocks["X"].terms not in (None, blocks["X"].names):
        own["bases"] = _bases(blocks["X"], sources["X"].encode(rows.positions, rows.panel, True))
    if (d := own.get("d")) and (X := own.get("X")) and (shared := shared_candidates(d, X)).any():
        own["X"] = X.only(~shared)
    targets = [block for role, block in own.items() if block and role not in CANDIDATES]
    panel = rows.panel.take(rows.positions)
    folding = Folding(
        dependence=dependence,
        effects=effects,
        units=panel.units,
        dates=panel.ranks,
        no_time=panel.no_time,
        events=_events(targets) if keep_raw or likelihood else (),
    )
    weights = single["weights"] if "weights" in single else np.ones(n)
    prepared, omitted = _prepare(own, extra, weights, folding, intercept, keep_raw), {}
    if d and (omitted := lost_treatments(d, prepared)):
        own["d"] = d.only(np.array([name not in omitted for name in d.names]))
        prepared = _prepare(own, extra, weights, folding, intercept, keep_raw)
    names, centred = list(prepared.design.names), intercept and not effects
    if likelihood:
        check_family(single["y"], names[0], likelihood)
        offset = single.get("offset", np.zeros(n))
        outcome = Outcome(family=likelihood, y=single["y"], offset=offset)
        prepared = replace(prepared, design=prepared.design.with_outcome(outcome))
    ends = list(accumulate((len(block.names) if block else 0 for block in own.values()), initial=0))
    levels = (
        groups["absorb"].levels(rows.positions, effects.codes, rows.singletons) if effects else []
    )
    sample = Sample(
        prepared=prepared,
        rows=rows,
        outcome=single["y"],
        names=names,
        spans=dict(zip(own, map(range, ends, ends[1:]), strict=True)),
        terms=[term for b in own.values() if b for term in b.terms or b.names],
        unordered=blocks["X"].unordered if "X" in blocks else frozenset(),
        omitted=omitted,
        unpenalized=[INTERCEPT] * bool(centred) + (extra.names if extra else []),
        intercept=centred,
        recipes=recipes,
        centring={k: Centring.of(given[k], blocks[k]) for k in ("X", "always") if k in blocks},
        role_names=role_names,
        levels=levels,
    )
    check_names(names, sample.unpenalized, prepared.design.scale, len(prepared.overlap))
    check_targets(prepared, names, sample.spans, sample.unpenalized, role_names.get("absorb", []))
    return sample


def _read_options(roles: Mapping[str, Any]) -> Likelihood | None:
    """Refuse roles that conflict, and return the family if it is a likelihood."""
    family, absorb = roles["family"], roles["absorb"]
    if absorb is not None and not roles["intercept"]:
        raise ValueError(
            "Fixed effects include an intercept, so it cannot be left out with `absorb`."
        )
    check_hac(roles["hac"], roles["cluster"])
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
    return likelihood


def _one_column(block: Block, role: str) -> Floats:
    if len(block.names) != 1 or block.terms not in (None, block.names):
        found = listing(dict.fromkeys(block.terms or block.names)) or "none"
        raise DataError(f"`{role}` must be one column of numbers. Found: {found}.")
    return np.asarray(block.values[block.rows, 0])


def _bases(contrasts: Block, all_levels: Block) -> Block:
    """The columns that a coding by contrasts leaves out."""
    known = {str(name).replace("[T.", "[") for name in contrasts.names}
    return all_levels.only(
        np.array([str(n).replace("[T.", "[") not in known for n in all_levels.names])
    )


def _events(targets: list[Block]) -> list[Flags]:
    """For each target, the rows in which it is not zero and, for a dummy, those in which it is."""
    values = np.hstack([block.values[block.rows] for block in targets]).T
    return [*(values != 0), *(values == 0)[((values == 0) | (values == 1)).all(axis=1)]]


def _prepare(
    own: Mapping[str, Block | None],
    always: Block | None,
    weights: Floats,
    folding: Folding,
    intercept: bool,
    keep_raw: bool,
) -> Prepared:
    blocks, n = [block for block in own.values() if block], len(weights)
    names = [name for block in blocks for name in block.names]
    if not is_sparse(blocks[-1].values):  # the data as given is in memory already
        check_size(n, len(names), "The data", _WORKING_COPIES + keep_raw)
    parts = filter(None, (*blocks, always))
    return prepare(
        _stack(blocks, n),
        names,
        _stack([always], n)[:, :n] if always else np.empty((0, n)),
        weights,
        folding.dependence,
        folding.effects,
        intercept=intercept,
        leading=sum(len(b.names) for role, b in own.items() if b and role not in CANDIDATES),
        raw=np.hstack([part.values[part.rows] for part in parts]) if keep_raw else None,
        folding=folding,
    )


def _stack(blocks: list[Block], n: int) -> Any:
    """Copy the blocks' columns into the rows of one padded matrix, or of a sparse one."""
    if is_sparse(blocks[-1].values):
        from scipy.sparse import csr_array, vstack

        return vstack([csr_array(block.values[block.rows].T) for block in blocks], "csr")
    return stack([(block.values, block.rows) for block in blocks], n)
