"""Options that several models take, and how they are read."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, Literal, NoReturn

import numpy as np

from econshrink.core.inference.learners import Learner
from econshrink.core.lasso.equation import Rule
from econshrink.core.lasso.plugin import PlugIn
from econshrink.core.lasso.tuning import InformationCriterion, LeaveOneOut, Tuner
from econshrink.core.lasso.validation import DefaultCV
from econshrink.data.sample import Sample
from econshrink.errors import check_between, check_choice, check_count, listing
from econshrink.limits import check_draws

RuleName = Literal["plugin", "cv", "loo", "aic", "aicc", "bic", "ebic"]
type Lam = float | RuleName | PlugIn | Tuner
type Lams = Lam | Mapping[Any, Lam]  # one for all equations, or some by role or name
type Learners = Learner | Mapping[Any, Learner]
type InclusionPrior = float | tuple[float, float]

_NAMED_RULES: dict[str, Rule] = {
    "plugin": PlugIn(),
    "cv": DefaultCV(),
    "loo": LeaveOneOut(),
    "aic": InformationCriterion("aic"),
    "aicc": InformationCriterion("aicc"),
    "bic": InformationCriterion("bic"),
    "ebic": InformationCriterion("ebic"),
}


def read_rule(lam: Lam, sample: Sample | None) -> Rule:
    """Read one value of `lam`. Without a sample, a rule cannot have a setting for each row."""
    if isinstance(lam, PlugIn):
        return lam
    if isinstance(lam, Tuner):
        return lam.for_rows(sample.row_labels if sample else _no_labels)
    if isinstance(lam, Real | float):
        check_between("lam", lam, 0, closed=True)
        return float(lam)
    check_choice("lam, unless a number or a rule,", lam, list(_NAMED_RULES))
    return _NAMED_RULES[lam]


def _no_labels(given: Any, option: str) -> NoReturn:
    raise ValueError(f"This model deals its own folds, so `{option}` must be a number.")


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


def count_splits(splits: int | None, default: int, fixed: bool, seed: int, rows: int) -> int:
    """Read `splits` and `seed`. Parts that are `fixed` by labels or by time allow one split."""
    check_count("seed", seed, 0)
    if splits is None:
        return 1 if fixed else default
    check_draws("splits", splits, 1, rows)
    if fixed and splits > 1:
        raise ValueError("`splits` must be 1 when labels or time order fix the parts.")
    return splits


def read_inclusion_prior(given: InclusionPrior) -> InclusionPrior:
    if isinstance(given, tuple | list) and len(given) == 2:
        for value in given:
            check_between("Each of inclusion_prior's (a, b)", value, 0)
        a, b = given
        return float(a), float(b)
    check_between("inclusion_prior, unless a pair (a, b),", given, 0, 1)
    return float(np.asarray(given))
