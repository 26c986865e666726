"""The columns that are made from a treatment's variable, kept so that they can be made again."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints, record
from econshrink.errors import DataError, listing

from .factors import SHIFTS, names_in
from .sources import Block, ByColumn, Mixed, Numbers, Recipe, Source
from .treatments import variables_of

Reads = dict[Hashable, frozenset[Hashable]]  # each column's variables, but for those in lags
Shift = dict[Hashable, Floats]  # what is added to some columns, by name


@record
class Holder:
    """One role's part."""

    role: str
    recipe: Recipe
    frame: pd.DataFrame  # its variables, on the sample's rows
    reads: Reads  # of the columns that the recipe builds
    given: Reads  # of the products that came ready made, and are known by their names alone

    def shift(self, values: Mapping[Hashable, Any]) -> Shift:
        """How the columns change when some variables take other values."""
        used = np.array([not each.isdisjoint(values) for each in self.reads.values()], bool)
        names = [name for name, moves in zip(self.reads, used, strict=True) if moves]
        stuck = [name for name, each in self.given.items() if not each.isdisjoint(values)]
        if stuck := stuck + [name for name in names if SHIFTS.search(str(name))]:
            raise DataError(f"{listing(stuck, 3)} is a lag's or a ready-made product")
        if not names:
            return {}
        changed = self.frame.copy()
        for variable in values.keys() & set(changed):
            changed[variable] = values[variable]
        now, then = (self.recipe.build(each, self.role, used).T for each in (self.frame, changed))
        for name, old, new in zip(names, now, then, strict=True):
            if not np.isfinite(new).all():
                raise DataError(f"{name!r} would not be finite")
            if self.role != "X" and not np.ptp(old) and (new != old).any():
                raise DataError(f"no row tells the coefficient of {name!r}")
        return dict(zip(names, then - now, strict=True))


def holders(sources: Mapping[str, Source], blocks: Mapping[str, Block], rows: Ints) -> list[Holder]:
    """The treatments' own comes first. There are none unless several terms share a variable."""
    reads = {r: _reads(sources[r], blocks[r]) for r in ("d", "always", "X") if r in blocks}
    own, terms = frozenset().union(*reads["d"].values()), set()
    for role, each in reads.items():
        for name, term in zip(each, blocks[role].terms or blocks[role].names, strict=True):
            terms.add((term, each[name] & own))
    counts = Counter(variable for _, variables in terms for variable in variables)
    if max(counts.values(), default=0) < 2:
        return []
    holding = [role for role, each in reads.items() if any(map(own.intersection, each.values()))]
    return [_holder(role, sources[role], blocks[role], reads[role], own, rows) for role in holding]


def _reads(source: Any, block: Block) -> Reads:
    terms = block.terms or block.names
    known: Reads
    if isinstance(block.recipe, ByColumn):
        known = {t: frozenset(variables_of(t) if ":" in str(t) else [t]) for t in terms}
    else:
        from .evaluation import label

        bare = {label(t): [names_in(f, bare=True) for f in t.factors] for t in source.terms}
        known = {t: frozenset().union(*each) & set(source.variables) for t, each in bare.items()}
    return {name: known[term] for name, term in zip(block.names, terms, strict=True)}


def _holder(
    role: str, source: Any, block: Block, reads: Reads, own: frozenset[Hashable], rows: Ints
) -> Holder:
    recipe, given = block.recipe, {}
    if not isinstance(recipe, ByColumn):
        frame = source.frame.take(rows)
    else:
        plain = [name for name in recipe.names if name in own]
        if isinstance(source, Mixed):
            frame = source.frame[plain].take(rows)
        else:
            assert isinstance(source, Numbers)
            places = [recipe.names.index(name) for name in plain]
            frame = pd.DataFrame(block.values[:, places][block.rows], columns=plain)
        levels = {name: each for name, each in recipe.levels.items() if name in own}
        recipe = replace(recipe, names=plain, named=True, levels=levels)
        given = {name: each for name, each in reads.items() if len(each) > 1 and each & own}
        reads = {name: each for name, each in reads.items() if len(each) == 1 and each <= own}
    frame = frame.reset_index(drop=True)
    return Holder(role=role, recipe=recipe, frame=frame, reads=reads, given=given)
