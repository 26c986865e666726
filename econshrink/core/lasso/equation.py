"""What a lasso is asked to fit, and what is reported of its choice."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.core.design.dependence import Dependence

from .penalties import Penalty
from .plugin import PlugIn
from .tuning import Tuner, Tuning

Rule = float | PlugIn | Tuner


def describe(rule: Rule, dependence: Dependence) -> str:
    """A few words on how a penalty was chosen."""
    if isinstance(rule, PlugIn):
        return rule.describe(dependence)
    return rule.describe() if isinstance(rule, Tuner) else "given"


def unsettled_after(rule: Rule, settled: bool) -> int:
    """A rule of one or two fits, as Stata's, does not wait for its selection to repeat."""
    return rule.max_fits if isinstance(rule, PlugIn) and rule.max_fits > 2 and not settled else 0


@record
class Equation:
    """A target, its candidates, and the rule for their penalty."""

    target: int
    weights: Floats  # on each column's penalty; infinite unless it is a candidate
    rule: Rule
    root: bool = False  # the square-root lasso

    @property
    def penalty(self) -> Penalty:
        """The same, for a path."""
        columns = np.flatnonzero(self.weights < np.inf)
        return Penalty(columns=columns, weights=self.weights[columns], root=self.root)

    @property
    def in_engine(self) -> bool:
        """Whether the engine can set the level, with no help from Python."""
        rule = self.rule
        return rule.level != "simulated" if isinstance(rule, PlugIn) else isinstance(rule, float)

    @property
    def refits(self) -> bool:
        """A plug-in penalty shrinks too much to predict with, so its selection is refitted."""
        return isinstance(self.rule, PlugIn)


def among(candidates: Flags) -> Floats:
    """The penalty weights that let these columns, and no others, be selected."""
    return np.where(candidates, 1.0, np.inf)


@record
class Selection:
    """What one fit of one equation chose."""

    target: int
    name: Hashable  # the target's, and which part of it if there are several equations for it
    rule: str
    selected: Flags
    lam: float = np.nan  # in the data's units; a user's learner has none
    n_candidates: int = 0
    tuning: Tuning | None = None
    unsettled_after: int = 0  # fits, if a plug-in selection had not repeated by the last
    raised: bool = False  # whether the penalty was made heavier than its rule says
    restarted: bool = False  # whether its first fit was given the full penalty, as it ran away

    def outline(self, **changes: Any) -> Selection:
        """This much of a fit, without the data that it may hold."""
        return Selection(**{name: vars(self)[name] for name in Selection.__annotations__} | changes)


def union(selections: Iterable[Selection]) -> Flags:
    """The columns that any of them selected."""
    return np.asarray(np.logical_or.reduce([each.selected for each in selections]))


def scaled(rule: Rule, scale: float, fits: Iterable[Selection]) -> Rule:
    """A multiple of a level, of a plug-in's c, or of the median that tuning gave these fits."""
    if isinstance(rule, PlugIn):
        return scale and replace(rule, c=scale * rule.margin)
    if isinstance(rule, float):
        return scale * rule
    levels = [fit.lam for fit in fits if not np.isnan(fit.lam)]
    return scale * float(np.median(levels)) if levels else rule


def scaled_equations(
    equations: Sequence[Equation], scale: float, fits: Sequence[Selection]
) -> list[Equation]:
    return [
        replace(e, rule=scaled(e.rule, scale, (fit for fit in fits if fit.target == e.target)))
        for e in equations
    ]
