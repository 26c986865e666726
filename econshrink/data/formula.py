"""One side of a formula as a source of columns, through formulaic."""

import ast
import re
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from math import comb, prod
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import TRANSFORMS

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.errors import DataError, listing

from . import columns
from .frames import Table
from .limits import check_size
from .sources import Block, missing_by_column

_MOST_TERMS = 20_000  # formulaic takes about a minute to expand this many
_SAME = 1e-9  # a term's relative change between rows alone and together, if it is only rounding
_EXAMPLES = 10  # columns whose extreme rows are kept for that check
_POWER = re.compile(r"\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)\s*(?:\*\*|\^)\s*(\d+)")
_METHODS = r"shift|diff|pct_change|cum\w+|rolling|expanding|ewm"
_METHODS += r"|[fb]fill|interpolate|fillna|isna|isnull|notna"
_NEEDS_ALL_ROWS = re.compile(rf"\b(lag|nan_to_num|isnan)\(|\.({_METHODS})\(")
_SHIFTS = re.compile(r"\blag\(|\.(shift|diff|pct_change|rolling)\(")
_COMPARES = re.compile(r"[<>]|[=!]=|\.(isin|between)\(|\bcut\(")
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


def _names_in(factor: Any) -> list[str]:
    """The names that a factor reads. formulaic's own list misses those in poly() or bs()."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    quoted = r"`([^`]*)`|\bQ\(\s*['\"](.*?)['\"]\s*\)"
    names = [a or b for a, b in re.findall(quoted, factor.expr)]
    tree = ast.parse(re.sub(quoted, "[]", factor.expr).strip(), mode="eval")
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return names + [node.id + "()" * (id(node) in called) for node in nodes]


def _categorical(data: Any, *options: Any, **named: Any) -> Any:
    """formulaic's C(), naming whole numbers as such although they were cast to floats."""
    if isinstance(data, pd.Series) and data.dtype.kind == "f" and (data % 1 == 0).all():
        data = data.astype(np.int64) if (data.abs() < 2**63).all() else data
    return TRANSFORMS["C"](data, *options, **named)


@record
class _Module:
    """Stands for a module, which cannot be pickled."""

    name: str


def _picklable(value: object) -> object:
    return _Module(name=value.__name__) if isinstance(value, ModuleType) else value


@dataclass(eq=False)
class ByFormula:
    """The recipe for a formula's columns."""

    terms: Any
    variables: list[Hashable]
    declared: set[Hashable]  # those inside C()
    context: dict[str, Any]
    levels: dict[Hashable, pd.Index]
    intercept: bool
    spec: ModelSpec | None = None  # once fitted, it remembers knots, means and levels
    examples: tuple[pd.DataFrame, Floats] | None = None  # some rows of the fit, and their values

    def _check_rowwise(self) -> None:
        """Refuse a term such as x - x.mean(), which would mean something else on new rows."""
        frame, values = self.examples or (pd.DataFrame(), np.empty(0))
        for i in range(len(frame)):
            try:
                same = np.allclose(self.evaluate(frame[i : i + 1])[1][0], values[i], _SAME, 0)
            except DataError:
                same = False
            if not same:
                raise DataError(
                    "The formula depends on other rows, through a mean, a quantile or a lag, so it "
                    "cannot be applied to new data. Use center() or scale(), or add the column to "
                    "the data and fit again."
                )
        self.examples = None

    def build(self, new: Any, role: str) -> Floats:
        frame = Table(new).select(self.variables, role)
        for name, levels in self.levels.items():
            columns.codes_among(frame[name], levels, name)
        self._check_rowwise()
        complete = ~np.any([*missing_by_column(frame).values(), np.zeros(len(frame), bool)], axis=0)
        known = self.evaluate(frame[complete])[1]
        values = np.full((len(frame), known.shape[1]), np.nan)
        values[complete] = known
        return values

    def evaluate(self, frame: pd.DataFrame) -> tuple[list[Hashable], Floats, list[Hashable]]:
        """Return the columns' names, their values on complete rows, and the term of each."""
        cast = {name: self._cast(column, name) for name, column in frame.items()}
        terms = [term for term in self.terms if str(term) != "1"]
        if all(_is_product(term, cast) for term in terms):  # formulaic takes 100 times as long
            values = np.ones((len(terms), len(frame)))
            for row, term in zip(values, terms, strict=True):
                for factor in term.factors:
                    row *= cast[factor.expr]
            names: list[Hashable] = [":".join(f.expr for f in term.factors) for term in terms]
            return names, values.T, names
        context = {
            name: import_module(value.name) if isinstance(value, _Module) else value
            for name, value in self.context.items()
        }
        spec = self.spec or ModelSpec(formula=self.terms, output="numpy")
        data = pd.DataFrame(cast, index=pd.RangeIndex(len(frame)), copy=False)
        undefined: set[int] = set()  # formulaic adds the rows in which a term is missing
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error", DataMismatchWarning)
                matrix = spec.get_model_matrix(
                    data, context={"C": _categorical} | context, drop_rows=undefined
                )
        except DataMismatchWarning as warning:
            found = str(warning).split(". They")[0]
            raise DataError(f"The formula met an unseen category. {found}.") from None
        except FormulaicError as error:
            raise DataError(str(error)) from error
        fitted: Any = matrix.model_spec
        self.spec = fitted
        pairs = [(j, str(term)) for term in terms for j in fitted.term_indices[term]]
        values = np.asarray(matrix, float)[:, [j for j, _ in pairs]]
        if undefined:
            defined, values = values, np.full((len(frame), len(pairs)), np.nan)
            values[np.delete(np.arange(len(frame)), list(undefined))] = defined
        return [fitted.column_names[j] for j, _ in pairs], values, [term for _, term in pairs]

    def _cast(self, column: pd.Series, name: Hashable) -> Any:
        """Numbers become float64 first, since products of small integers overflow silently."""
        column, kind = column.reset_index(drop=True), column.dtype.kind
        declared = name in self.declared
        if declared and kind in "iu" and column.abs().max() > 2**53:
            return columns.categories(column)
        if (declared and not columns.is_plain(column.dtype)) or columns.is_category(column, name):
            return columns.categories(column)
        narrow = kind == "b" or (kind == "f" and column.dtype.itemsize == 4)
        factors = (factor for term in self.terms for factor in term.factors) if narrow else ()
        uses = [factor.expr for factor in factors if name in _names_in(factor)]
        if kind == "b" and not column.hasnans and any(re.search("[&|~]", use) for use in uses):
            return column.astype(bool)
        if kind == "f" and any(map(_COMPARES.search, uses)):  # so that 0.1 equals 0.1
            return columns.numbers(column).astype(np.float32).astype(str).astype(float)
        return columns.numbers(column)


def _is_product(term: Any, cast: Mapping[Hashable, Any]) -> bool:
    lookups = all(factor.eval_method.value == "lookup" for factor in term.factors)
    return lookups and all(isinstance(cast[factor.expr], np.ndarray) for factor in term.factors)


class FormulaSource:
    """The columns that a formula makes, without an intercept."""

    def __init__(
        self, text: str, table: Table, role: str, others: list[Hashable], scope: Mapping[str, Any]
    ) -> None:
        self.text, self.index = text, table.index
        _check_powers(text, len(table), len(others))
        terms = _parse(text, tuple(map(str, others)) if has_dot(text) else ())
        self.intercept = any(str(term) == "1" for term in terms)
        factors = {factor.expr: factor for term in terms for factor in term.factors}
        self.reads = {expr: _names_in(factor) for expr, factor in factors.items()}
        for expr in factors:
            if _SHIFTS.search(expr) and _COMPARES.search(expr):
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
                    context[bare] = _picklable(scope[bare])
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
        """An incomplete row is dropped before evaluation, or `x > 0` would turn NaN into False."""
        uses = ((expr, name) for expr, names in self.reads.items() for name in names)
        needed = {name for expr, name in uses if not _handles_missing(expr, name)}
        return {name: m for name, m in missing_by_column(self.frame).items() if name in needed}

    def encode(self, rows: Ints) -> Block:
        order = np.arange(len(self)) if _NEEDS_ALL_ROWS.search(self.text) else np.sort(rows)
        frame = self.frame.take(order) if len(order) < len(self) else self.frame
        levels: dict[Hashable, pd.Index] = {}
        counts: dict[str, int] = {}
        for expr, names in self.reads.items():
            name = next((name for name in names if name in self.variables), None)
            whole = name is not None and re.match(rf"C\(`?{re.escape(name)}`?[,)]", expr)
            if whole or (expr == name and columns.is_category(frame[name], name)):
                levels[name] = columns.categories(frame[name]).cat.categories
                counts[expr] = len(levels[name])
        width = sum(prod(counts.get(f.expr, 1) for f in term.factors) for term in self.terms)
        what = f"The formula's dictionary ({listing(counts, 3) or 'all terms'})"
        check_size(len(rows), width, what)
        recipe = ByFormula(
            self.terms, self.variables, set(self.declared), self.context, levels, self.intercept
        )
        labels, values, terms = recipe.evaluate(frame)
        computed = [j for j, term in enumerate(terms) if "(" in str(term)]
        if computed and len(known := np.flatnonzero(~np.isnan(values).any(axis=1))):
            some = values[:, computed[:: 1 + len(computed) // _EXAMPLES]][known]
            examples = known[np.union1d(some.argmin(axis=0), some.argmax(axis=0))]
            recipe.examples = frame.take(examples), values[examples]
        places = np.searchsorted(order, rows)
        return Block(names=labels, values=values, rows=places, recipe=recipe, terms=terms)


def _handles_missing(expr: str, name: str) -> bool:
    """Whether a factor passes a variable to a lag, a fill or a test for missing values."""
    name = re.escape(name)
    return bool(re.search(rf"{name}`?\.({_METHODS})\(|(lag|nan_to_num|isnan)\(`?{name}\W", expr))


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
