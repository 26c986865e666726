"""What a marginal effect compares: the sample before and after one treatment changes."""

import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.core.inference.marginal import Change
from econshrink.errors import DataError, listing

from . import columns
from .categories import codes_among
from .factors import COMPARES
from .holders import Shift
from .sample import Sample
from .treatments import variables_of

_EXACTLY = 1e-9  # how near to 0 or 1 a dummy comes, once it is rebuilt from the design
_STEP = 1e-5  # of a central difference, whose error is then about 1e-10
_NEAREST = 1e-3  # standard deviations from zero, down to which a step shrinks with the value


@record
class _Lever:
    """One of the design's columns, or else a variable that several terms hold."""

    name: Hashable
    key: Hashable  # the column or the variable
    values: pd.Series
    is_variable: bool
    ones: Flags | None  # for a dummy or a category's level: the rows that have it,
    base: Flags | None  # and those that it is set against


def changes(sample: Sample) -> tuple[dict[Hashable, Change], list[str]]:
    """Each treatment's change, and a sentence on each that has none."""
    levers, found, left_out = list(_levers(sample)), {}, []
    for lever in levers:
        try:
            found[lever.name] = _change(sample, lever, levers)
        except DataError as error:
            left_out.append(
                f"There is no marginal effect of {lever.name!r}: {str(error).rstrip('.')}."
            )
    return found, left_out


def _levers(sample: Sample) -> Iterator[_Lever]:
    design, done = sample.design, set[Hashable]()
    given = {}
    for j in sample.spans["d"]:
        unit = np.eye(1, len(design.scale), j)[0]
        given[sample.names[j]] = design.index(np.zeros(len(design.explained)), unit)
    reads = {name: each for holder in sample.holders[:1] for name, each in holder.reads.items()}
    moved = _moved_variables(sample, given)
    for name, values in given.items():
        variables = [each for each in moved if each in reads.get(name, ())]
        if not variables:
            yield _numeric(name, name, pd.Series(values), False)
        for variable in variables:
            if variable not in done:
                yield from _of_variable(
                    sample, variable, [k for k in given if reads.get(k) == frozenset([variable])]
                )
        done.update(variables)


def _moved_variables(sample: Sample, given: Mapping[Hashable, Floats]) -> list[Hashable]:
    """Those that several terms hold, and that have a term of their own or else are no controls."""
    if not sample.holders:
        return []
    own, *others = sample.holders
    terms = {variables_of(k): v for h in sample.holders for k, v in (h.reads | h.given).items()}
    controls = {each for holder in others for each in holder.reads.values()}
    reads, moved = {k: v for k, v in own.reads.items() if k in given}, []
    for variable in own.frame:
        mains = [name for name, each in reads.items() if each == {variable}]
        products = [each for each in reads.values() if variable in each]
        if mains:  # with `I(age > 65)`, the treatment is the dummy and not the age
            moves = sum(variable in each for each in terms.values()) > 1 and (
                variable in own.recipe.levels
                or _dummy(columns.numbers(own.frame[variable])) is not None
                or any(_dummy(given[name]) is None for name in mains)
            )
        else:
            alone = not any({v} in reads.values() for each in products for v in each)
            moves = bool(products) and alone and {variable} not in controls
        if moves:
            moved.append(variable)
    return moved


def _dummy(values: Floats) -> Flags | None:
    ones = values > 0.5
    return ones if np.abs(values - ones).max() < _EXACTLY else None


def _numeric(name: Hashable, key: Hashable, values: pd.Series, is_variable: bool) -> _Lever:
    ones = _dummy(columns.numbers(values))
    base = None if ones is None else ~ones
    return _Lever(name=name, key=key, values=values, is_variable=is_variable, ones=ones, base=base)


def _of_variable(sample: Sample, variable: Hashable, mains: list[Hashable]) -> Iterator[_Lever]:
    own = sample.holders[0]
    values, levels = own.frame[variable], own.recipe.levels.get(variable)
    if levels is None:
        yield _numeric(variable, variable, values, True)
        return
    codes = codes_among(values, levels, variable)
    labels = [f"{level:g}" if isinstance(level, float) else str(level) for level in levels]
    names = {
        k: name
        for name in mains
        for k, each in enumerate(labels)
        if str(name).endswith(f"[T.{each}]")
    }
    first = min(set(range(len(levels))) - names.keys(), default=0)
    for k in np.flatnonzero(np.arange(len(levels)) != first).tolist():
        name, ones = names.get(k, f"{variable}[T.{labels[k]}]"), codes == k
        yield _Lever(
            name=name, key=variable, values=values, is_variable=True, ones=ones, base=codes == first
        )


def _change(sample: Sample, lever: _Lever, levers: list[_Lever]) -> Change:
    """A step around each row's value, or a switch. Other arms are switched off with it."""
    if not lever.is_variable:
        own = variables_of(lever.key)
        if products := [
            k
            for k in (*sample.names, *sample.unpenalized)
            if ":" in str(k) and own < variables_of(k)
        ]:
            raise DataError(
                f"{listing(products, 3)} would have to move with it. Make the treatment a column "
                "of the data, and write its products in a formula"
            )
    if lever.ones is None or lever.base is None:
        values = columns.numbers(lever.values)
        step = _STEP * np.clip(np.abs(values), _NEAREST * values.std(), values.std())
        before, after = (_shift(sample, [(lever, values + side * step)]) for side in (-1, 1))
        if steps := [name for name in after if lever.is_variable and _jumps(name, lever.key)]:
            raise DataError(f"{listing(steps, 3)} jumps with it")
        return _in_design(sample, before, after, 2 * step)
    everyone, rivals = np.arange(len(lever.ones)), dict[Hashable, tuple[_Lever, Ints]]()
    for other in levers:
        if (
            other.key != lever.key
            and other.ones is not None
            and other.base is not None
            and not (other.ones & lever.ones).any()
        ):
            rows = rivals.get(other.key, (other, everyone))[1]
            rivals[other.key] = other, np.where(other.ones, other.base.argmax(), rows)
    settings = [
        [*rivals.values(), (lever, 0 * everyone + rows.argmax())]
        for rows in (lever.base, lever.ones)
    ]
    before, after = (
        _shift(sample, [(k, k.values.array[rows]) for k, rows in each]) for each in settings
    )
    return _in_design(sample, before, after, np.ones(len(everyone)))


def _jumps(column: Hashable, variable: Hashable) -> bool:
    """Whether some factor compares the variable with a threshold, so that it has no slope."""
    word = re.compile(rf"(?<!\w){re.escape(str(variable))}(?!\w)")
    return any(COMPARES.search(each) and word.search(each) for each in str(column).split(":"))


def _shift(sample: Sample, settings: list[tuple[_Lever, Any]]) -> Shift:
    shift = {
        k.key: np.asarray(new) - k.values.to_numpy() for k, new in settings if not k.is_variable
    }
    for holder in sample.holders:
        shift |= holder.shift({k.key: new for k, new in settings if k.is_variable})
    return shift


def _in_design(sample: Sample, before: Shift, after: Shift, size: Floats) -> Change:
    names = [*sample.unpenalized, *sample.names]
    places = [j for j, name in enumerate(names) if name in after]
    low, high = (np.array([each[names[j]] for j in places]) for each in (before, after))
    return Change(columns=np.array(places), before=low, after=high, size=size)
