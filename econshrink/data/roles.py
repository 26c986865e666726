"""Finds each role's columns in a data frame, given names, lists and formulas."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from econshrink.errors import DataError

from .frames import Table
from .index import from_index
from .labels import named_labels
from .sources import Source, from_table

GROUPS = ("absorb", "cluster", "unit", "time")
_LABELS = (*GROUPS, "strata")
SINGLE = ("y", "weights", "offset")
_NUMERIC = (
    "always",
    "weights",
    "offset",
    "controls",
    "instrument",
    "baseline",
    "state",
    "contemporaneous",
)
_PART = r"(?:`[^`]*`|\[[^\[\]]*\]|[^\[\]~`])+"
_INSTRUMENTED = re.compile(rf"\[({_PART})~({_PART})\]")
_ENCLOSED = re.compile(r"`[^`]*`|(?<=\w)\([^()]*\)|\{[^{}]*\}|(?<![\w)])\(([^()]*)\)")


def split_formula(formula: str, *roles: str) -> dict[str, str]:
    """Read "y ~ terms" or, for two roles, linearmodels' "y ~ always + [first ~ second]"."""
    left, tilde, right = formula.partition("~") if isinstance(formula, str) else ("", "", "")
    if not (tilde and left.strip() and right.strip()):
        raise DataError(f"The formula must read 'outcome ~ terms', not {formula!r}.")
    sides, brackets = {"y": left.strip()}, list(_INSTRUMENTED.finditer(right))
    if len(roles) == 1:
        if brackets:
            raise DataError(f"This model takes no [d ~ z] in its formula, as {formula!r} has.")
        return sides | {roles[0]: right.strip()}
    if len(brackets) != 1:
        raise DataError(f"The formula must read 'y ~ [d ~ z1 + z2]', not {formula!r}.")
    before, after = right[: brackets[0].start()].strip(), right[brackets[0].end() :].strip()
    if before[-1:] not in "+" or after[:1] not in "+-":
        raise DataError(f"In {formula!r}, other terms can only be added to the brackets.")
    rest = f"{before.removesuffix('+')} {after}".strip().removeprefix("+").strip()
    sides |= {role: part.strip() for role, part in zip(roles, brackets[0].groups(), strict=True)}
    return sides if rest in ("", "1") else sides | {"always": rest}


def split_outcomes(text: str) -> list[str]:
    """Cut the left side of a formula at each plus sign that is outside brackets and backticks."""
    terms, depth, quoted = [""], 0, False
    for char in text:
        quoted ^= char == "`"
        depth += 0 if quoted else (char in "([{") - (char in ")]}")
        if char == "+" and not (depth or quoted):
            terms.append("")
        else:
            terms[-1] += char
    return [re.sub(r"^`([^`]*)`$", r"\1", term.strip()) for term in terms]


def resolve(
    sides: Mapping[str, str],
    options: Mapping[str, Any],
    data: Any,
    scope: Mapping[str, Any],
    follows_time: bool = False,
) -> dict[str, Any]:
    """Replace each side of a formula, and each option that names columns, by the data it means.

    Options that hold data already, or are not roles, pass through. `.` stands for the columns
    that nothing else uses. A side without an intercept sets the option `intercept`.
    """
    table, used = Table(data), set[Hashable]()
    resolved = dict(options)
    if twice := [role for role in sides if options.get(role) is not None]:
        raise DataError(f"The formula gives `{twice[0]}` already. Name it in one place.")
    if (follows_time or options.get("hac") is not None) and options.get("time") is None:
        check_in_order(table, "Lags follow time" if follows_time else "`hac` follows time")
    specs = {**{k: v for k, v in options.items() if k in _LABELS + _NUMERIC}, **sides}
    specs = {role: specs[role] for role in (*sides, *specs)}
    formulas = {k: v for k, v in specs.items() if isinstance(v, str) and v not in table.known}
    dotted = [role for role, text in formulas.items() if _has_dot(text)]
    if len(dotted) > 1:
        raise DataError(f"Only one of {dotted} can use `.` for all other columns.")
    for role in [role for role in specs if role not in dotted] + dotted:
        spec = specs[role]
        if isinstance(spec, tuple | pd.Index) and len(spec) != len(table):
            spec = list(spec)
        if isinstance(spec, str) or (isinstance(spec, list) and _are_names(spec, table)):
            if role in _LABELS:
                resolved[role] = named_labels(spec, table, role) if spec else None
                used.update(resolved[role].frame.columns if spec else ())
                continue
            single = role in SINGLE or role.startswith("outcome")
            if single and role in formulas and _has_operator(formulas[role]):
                raise DataError(f"`{role}` must be one column. For arithmetic, write I({spec}).")
            others = [name for name in table.names if name not in used] if role in dotted else []
            resolved[role], names, intercept = _columns(spec, table, role, others, scope)
            used.update(names)
            if not intercept and resolved.setdefault("intercept", False):
                raise DataError(f"`{role}` removes the intercept, but intercept=True was passed.")
        elif isinstance(spec, pd.Series | pd.DataFrame):
            used.update(spec.columns if isinstance(spec, pd.DataFrame) else [spec.name])
    return resolved


def check_in_order(table: Table, why: str) -> None:
    """Refuse to take rows for periods if the frame's only dates say otherwise."""
    if len(names := table.dated()) == 1 and from_index(table.index, None)[1] is None:
        dates = table.select(names, "time").iloc[:, 0].dropna()
        if not (dates.is_monotonic_increasing and dates.is_unique):
            raise DataError(
                f"{why}, but the dates in {names[0]!r} repeat or are out of order. "
                "Pass `time`, and for a panel `unit`."
            )


def _has_operator(text: str) -> bool:
    """Whether a formula has an operator outside brackets and backticks."""
    while (shorter := _ENCLOSED.sub(r"\1", text)) != text:
        text = shorter
    return re.search(r"[-+*/:^]", text) is not None


def _has_dot(text: str) -> bool:
    if "." not in text:
        return False
    from .formula import has_dot

    return has_dot(text)


def _are_names(spec: list[Any], table: Table) -> bool:
    """Tell a list of column names from a list of values, one for each row."""
    if not all(isinstance(item, Hashable) and not isinstance(item, pd.Series) for item in spec):
        return False
    return len(spec) != len(table) or all(item in table.known for item in spec)


def _columns(
    spec: str | list[Hashable],
    table: Table,
    role: str,
    others: list[Hashable],
    scope: Mapping[str, Any],
) -> tuple[Source, list[Hashable], bool]:
    """Return a role's source, the columns that it reads, and whether it leaves the intercept in."""
    names = spec
    if isinstance(spec, str) and spec in table.known:
        names = [spec]
    elif isinstance(spec, str):
        names = others if spec.strip() == "." else _plain_sum(spec)
    if isinstance(names, list):  # formulaic is slow to import, and to parse thousands of names
        return from_table(table, names, role), names, True
    from .formula import FormulaSource

    source = FormulaSource(names, table, role, others, scope)
    return source, source.variables, source.intercept


def _plain_sum(text: str) -> list[Hashable] | str:
    """Return the names in "a + b + c", or the text if it says more than that."""
    parts: list[Any] = [part.strip() for part in text.split("+")]
    return parts if all(part.isidentifier() for part in parts) else text
