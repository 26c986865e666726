"""What the text of a formula's factor says: the names that it reads, and how it uses other rows."""

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Ints

_METHODS = r"shift|diff|pct_change|cum\w+|rolling|expanding|ewm"
_METHODS += r"|[fb]fill|interpolate|fillna|isna|isnull|notna"
_FUNCTIONS = "lag|lead|diff|nan_to_num|isnan"
NEEDS_ALL_ROWS = re.compile(rf"\b({_FUNCTIONS})\(|\.({_METHODS})\(")  # or it handles gaps itself
SHIFTS = re.compile(r"\b(lag|lead|diff)\(|\.(shift|pct_change|rolling)\(")
COMPARES = re.compile(r"[<>]|[=!]=|\.(isin|between)\(|\bcut\(")
_QUOTED = re.compile(r"`([^`]*)`|\bQ\(\s*['\"](.*?)['\"]\s*\)")
_ANY_ORDER = re.compile(r"[CIQ]|bs|c[crs]|poly|center|scale|(np\.)?(log|exp)\w*|np\.(sqrt|abs)")


def names_in(factor: Any, bare: bool = False) -> list[str]:
    """The names that a factor reads, with "()" after those it calls.

    With `bare`, leave out those that it passes to a lag, a fill or a test for missing values.
    formulaic's own list misses those in poly() or bs().
    """
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    quoted = {f"_quoted{m.start()}": m[1] or m[2] for m in _QUOTED.finditer(factor.expr)}
    text = _QUOTED.sub(lambda match: f"_quoted{match.start()}", factor.expr)

    def walk(node: ast.AST, called: bool = False) -> Iterator[str]:
        function = node.func if isinstance(node, ast.Call) else None
        name = getattr(function, "id", getattr(function, "attr", ""))
        if isinstance(node, ast.Name):
            yield quoted.get(node.id, node.id) + "()" * called
        elif not (bare and re.fullmatch(f"{_FUNCTIONS}|{_METHODS}", name)):
            for child in ast.iter_child_nodes(node):
                yield from walk(child, child is function)

    return list(walk(ast.parse(text.strip(), mode="eval")))


def may_read_order(factor: Any) -> bool:
    """False if a factor calls only what is known to ignore the order of the rows."""
    calls = re.findall(r"([\w.]+)\(", factor.expr) if factor.eval_method.value == "python" else []
    return not all(map(_ANY_ORDER.fullmatch, calls))


def in_time(earlier: Callable[[int], Ints]) -> tuple[dict[str, Any], type]:
    """Return lag(), lead() and diff(), and a kind of Series whose own methods do as they do.

    ``earlier(k)`` gives each row's row k periods back, or -1.
    """

    class Timed(pd.Series):  # type: ignore[misc]
        @property
        def _constructor(self) -> type:
            return Timed

        def shift(self, periods: int = 1, *, fill_value: object = None, axis: int = 0) -> Timed:
            rows, values = earlier(periods), self.array
            if values.dtype.kind in "iub":
                values = pd.Series(np.asarray(values, float)).array
            return Timed(values.take(rows, allow_fill=True, fill_value=fill_value), self.index)

        def diff(self, periods: int = 1) -> Any:
            return self - self.shift(periods)

        def pct_change(self, periods: int = 1, fill_method: object = None) -> Any:
            if fill_method is not None:
                raise ValueError("pct_change() fills no gaps in a formula. Call ffill() first.")
            return self / self.shift(periods) - 1

    functions = {
        "lag": lambda data, offset=1: Timed(data).shift(offset),
        "lead": lambda data, offset=1: Timed(data).shift(-offset),
        "diff": lambda data, offset=1: Timed(data).diff(offset),
    }
    return functions, Timed
