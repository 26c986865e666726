"""What every regression model does with its data and with `lam`."""

import sys
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from econshrink.arrays import Floats
from econshrink.core.lasso.fit import Rule
from econshrink.core.lasso.plugin import PlugIn
from econshrink.core.lasso.tuning import InformationCriterion, LeaveOneOut, Tuner
from econshrink.core.lasso.validation import DefaultCV
from econshrink.data.roles import resolve, split_formula
from econshrink.data.sample import Sample
from econshrink.errors import check_between, check_choice, listing

_NAMED_RULES: dict[str, Rule] = {
    "plugin": PlugIn(),
    "cv": DefaultCV(),
    "loo": LeaveOneOut(),
    "aic": InformationCriterion("aic"),
    "aicc": InformationCriterion("aicc"),
    "bic": InformationCriterion("bic"),
    "ebic": InformationCriterion("ebic"),
}


class Model:
    """A regression model: the data, and each column's role."""

    sample: Sample

    @property
    def endog_names(self) -> str:
        """The outcome's name."""
        return str(self.sample.names[0])

    @property
    def nobs(self) -> int:
        """Rows in the sample."""
        return self.sample.design.n

    def _candidates(self, equations: int) -> Floats:
        """Penalty weights for equations that may select any candidate."""
        weights = np.full((equations, len(self.sample.names)), np.inf)
        span = self.sample.candidates
        weights[:, span.start : span.stop] = 1.0
        return weights

    def _rule(self, lam: Any) -> Rule:
        """Read one value of `lam`."""
        if isinstance(lam, PlugIn):
            return lam
        if isinstance(lam, Tuner):
            return lam.for_rows(self.sample.row_labels)
        if isinstance(lam, Real):
            check_between("lam", lam, 0, closed=True)
            return float(lam)
        check_choice("lam, unless a number or a rule,", lam, list(_NAMED_RULES))
        return _NAMED_RULES[lam]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} model of {self.endog_names}: {self.nobs:,} rows>"


def read_formula(
    formula: str, data: Any, options: Mapping[str, Any], *roles: str
) -> dict[str, Any]:
    """Return a constructor's arguments. Formulas see the names that from_formula's caller sees."""
    caller = sys._getframe(2)
    scope = caller.f_globals | dict(caller.f_locals)
    arguments = resolve(split_formula(formula, *roles), options, data, scope)
    return {"X" if role == "controls" else role: given for role, given in arguments.items()}


def by_equation(
    given: Any, option: str, equations: list[tuple[str, Hashable]], default: Any
) -> list[Any]:
    """Spread one value over the equations, or look each up by its target's name or its role."""
    if not isinstance(given, Mapping):
        return [given] * len(equations)
    known = list(dict.fromkeys(key for pair in equations for key in pair))
    unknown = [key for key in given if key not in known]
    if unknown:
        raise ValueError(f"`{option}` has the key {listing(unknown)}; it takes {listing(known)}.")
    return [given.get(name, given.get(role, default)) for role, name in equations]
