"""One side of a formula as a source of columns."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache
from math import comb, prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Term
from formulaic.transforms import TRANSFORMS

from econshrink.arrays import Flags, Ints
from econshrink.errors import DataError, listing
from econshrink.limits import check_size

from . import columns
from .categories import levels_of
from .evaluation import SAME, ByFormula, label, missing_in, picklable
from .factors import COMPARES, NEEDS_ALL_ROWS, SHIFTS, may_read_order, names_in
from .frames import Table
from .panel import Panel
from .sources import Block

_MOST_TERMS = 20_000  # formulaic takes about a minute to expand this many
_POWER = re.compile(r"\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)\s*(?:\*\*|\^)\s*(\d+)")
_CROSSES = (
    "and would run from one unit into the next. Use lag(), lead() or diff(), with `unit` and "
    "`time`, or add the column to the data, computed within each unit."
)
_DOT = re.compile(r"(?<![\w.`)\]])\.(?![\w.`])")


def has_dot(text: str) -> bool:
    """Whether a formula uses `.` for all other columns."""
    return _DOT.search(text) is not None


@lru_cache(maxsize=64)
def _parse(text: str, others: tuple[str, ...]) -> Any:
    try:
        formula = Formula.from_spec(text, context={"__formulaic_variables_available__": others})
    except (FormulaicError, SyntaxError) as error:
        raise DataError(f"Cannot read the formula {text!r}: {error}") from None
    if not isinstance(formula, SimpleFormula):
        raise DataError(f"The formula {text!r} has several parts. Pass fixed effects as `absorb`.")
    return formula


class FormulaSource:
    """The columns that a formula makes, without an intercept."""

    def __init__(
        self, text: str, table: Table, role: str, others: list[Hashable], scope: Mapping[str, Any]
    ) -> None:
        self.text, self.index = text, table.index
        _check_powers(text, len(table), len(others))
        terms = _parse(text, tuple(map(str, others)) if has_dot(text) else ())
        self.intercept = any(str(term) == "1" for term in terms)
        self.factors = factors = {factor.expr: factor for term in terms for factor in term.factors}
        self.reads = {expr: names_in(factor) for expr, factor in factors.items()}
        for expr in factors:
            if SHIFTS.search(expr) and COMPARES.search(expr):
                raise DataError(
                    f"In {expr}, the comparison would turn a missing lag into False. Add the "
                    "lagged column to the data first."
                )
        variables: list[Hashable] = []
        context: dict[str, Any] = {}
        for expr, names in self.reads.items():
            for name in names:
                bare = name.removesuffix("()")
                if name in table.known or factors[expr].eval_method.value == "lookup":
                    variables.append(name)
                elif bare in scope and bare not in TRANSFORMS and _may_borrow(scope[bare]):
                    if bare == name or callable(scope[bare]):  # a number called `diff` hides none
                        context[bare] = picklable(scope[bare])
                elif bare == name and name not in (*TRANSFORMS, "int", "float", "str"):
                    variables.append(name)
        self.frame = table.select(variables, role)
        self.variables = list(self.frame.columns)
        declared = {name for e, names in self.reads.items() if e.startswith("C(") for name in names}
        self.declared = declared.intersection(self.variables)
        self.terms, self.context = terms, context

    def __len__(self) -> int:
        return len(self.frame)

    def missing(self) -> dict[Hashable, Flags]:
        return missing_in(self.terms, self.frame)

    def encode(self, rows: Ints, panel: Panel, all_levels: bool) -> Block:
        everything = np.arange(len(self))
        order = panel.sort(everything if NEEDS_ALL_ROWS.search(self.text) else np.sort(rows))
        frame = self.frame if np.array_equal(order, everything) else self.frame.take(order)
        for name, value in self.context.items() if (np.diff(order) < 0).any() else ():
            if isinstance(value, np.ndarray | list) and np.shape(value)[:1] == (len(self),):
                raise DataError(
                    f"Rows are put in time order, so {name!r} must be a column of the data."
                )
        coded = self._categoricals(frame)
        counts = {expr: len(levels) for expr, (_, levels) in coded.items()}
        width = sum(prod(counts.get(f.expr, 1) for f in term.factors) for term in self.terms)
        what = f"The formula's dictionary ({listing(counts, 3) or 'all terms'})"
        check_size(len(rows), width, what)
        recipe = ByFormula(
            terms=self.terms,
            variables=self.variables,
            declared=set(self.declared),
            context=self.context,
            levels=dict(coded.values()),
            intercept=self.intercept,
            all_levels=all_levels,
            panel=panel.take(rows[:0]),
        )
        panel = panel.take(order)
        for factor in filter(may_read_order, self.factors.values()) if panel.series else ():
            _check_within_units(
                replace(recipe, terms=SimpleFormula([Term([factor])])), frame, panel
            )
        values = recipe.evaluate(frame, panel.earlier)
        recipe.keep_examples(frame, values)
        places = np.empty(len(self), np.int64)
        places[order] = np.arange(len(order))
        nominal = {expr for expr, (_, levels) in coded.items() if not levels.ordered}
        loose = (term for term in self.terms if any(f.expr in nominal for f in term.factors))
        return Block(
            names=recipe.names,
            values=values,
            rows=places[rows],
            recipe=recipe,
            terms=recipe.owners,
            unordered=frozenset(map(label, loose)),
        )

    def _categoricals(self, frame: pd.DataFrame) -> dict[str, tuple[Hashable, pd.Index]]:
        """The variable and the levels behind each factor that is a categorical, or a lag of one."""
        coded: dict[str, tuple[Hashable, pd.Index]] = {}
        for expr, names in self.reads.items():
            if (name := next((name for name in names if name in self.variables), None)) is None:
                continue
            call = re.match(rf"([CIQ]|lag|lead)\((Q\()?[`'\"]?{re.escape(name)}[`'\"]?[,)]", expr)
            declared = call is not None and call[1] == "C"
            if declared or ((call or expr == name) and columns.is_category(frame[name], name)):
                coded[expr] = name, levels_of(frame[name], name, declared)
        return coded


def _check_within_units(recipe: ByFormula, frame: pd.DataFrame, panel: Panel) -> None:
    """Refuse a factor whose values change when the units come in another order."""
    values = recipe.evaluate(frame, panel.earlier)
    allowed = SAME * np.abs(values[np.isfinite(values)]).max(initial=0.0)
    for units in panel.series:
        other = np.argsort(-units, kind="stable")
        if np.array_equal(other, np.arange(len(other))):
            other = np.argsort(units, kind="stable")
        again = recipe.evaluate(frame.take(other), panel.take(other).earlier)
        if np.allclose(again, values[other], 0, allowed, equal_nan=True):
            return
    raise DataError(
        f"The term {recipe.terms[0]} depends on the order of the rows, "
        + (f"but {panel.no_time}" if panel.no_time else _CROSSES)
    )


def _may_borrow(value: object) -> bool:
    """A formula may use its caller's functions and constants. Data must come from the frame."""
    return not isinstance(value, pd.Series | pd.DataFrame)


def _check_powers(text: str, rows: int, others: int) -> None:
    """Count the terms of each (a + b + ...)**k, since merely expanding them can take hours."""
    for inside, power in _POWER.findall(text):
        base = inside.count("+") + (others if has_dot(inside) else 1)
        terms = sum(comb(base, k) for k in range(1, min(int(power), base) + 1))
        check_size(rows, terms, "The formula's dictionary")
        if terms > _MOST_TERMS:
            raise DataError(
                f"The formula would have {terms:,} columns ({8e-9 * terms * rows:,.1f} GB), which "
                f"is too large: the limit is {_MOST_TERMS:,} terms. Build them with es.expand()."
            )
