"""Lassos of several targets on one design, under any rule for the penalty."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.inference.bootstrap import NO_FREEDOM, UNCONVERGED, Stalled
from econshrink.engine.equations import HOMOSKEDASTIC, INDEPENDENT, RULE, SATURATED, SOLVED
from econshrink.engine.lassos import LASSO, POST, Fits, Request, fit_lassos
from econshrink.errors import DataError

from .penalties import Penalty
from .plugin import PlugIn, Setting, fixed_setting
from .tuning import Tuner, Tuning

Rule = float | PlugIn | Tuner
_AT_ONCE = 32  # equations that share passes over the data; each needs a factor of its own


def lasso_failures(fits: Fits) -> list[str]:
    """For each resample, why its lassos cannot be used, or ""."""
    reasons = {SOLVED: "", SATURATED: NO_FREEDOM}
    return [
        max((reasons.get(status, UNCONVERGED) for status in row), default="")
        for row in fits.state["status"].tolist()
    ]


@dataclass(frozen=True, eq=False)
class Lassos:
    """One lasso for each target."""

    targets: Ints
    weights: Floats  # penalty weights by equation and column; infinite unless a candidate
    rules: tuple[Rule, ...]
    root: bool = False  # square-root lassos
    joint: bool = False  # also refit all targets on the union of the selections
    keep: Flags | None = None  # columns added to that union
    likely: tuple[int, ...] = ()  # columns to try first, which only saves time

    @property
    def batched(self) -> bool:
        """Whether the engine can run many resamples with no help from Python."""
        return all(
            isinstance(rule, float) or (isinstance(rule, PlugIn) and rule.level != "simulated")
            for rule in self.rules
        )

    def fit(self, design: Design, counts: Floats | None = None, *, loadings: bool = False) -> Fits:
        """Fit on the full sample, or on each row of counts. These must have the same total."""
        if counts is not None and len(counts) > 1 and not (self.batched and design.centred):
            each = [self.fit(design, row[None]) for row in counts]
            return Fits(*(np.concatenate(parts) for parts in zip(*each, strict=True)))
        first = None if counts is None else counts[0]
        if any(isinstance(rule, Tuner) for rule in self.rules):
            return self.tuned(Resample(design, first))[0].fit(design, counts, loadings=loadings)
        settings = [self._setting(design, first, e) for e in range(len(self.rules))]
        return self._run(design, counts, settings, loadings)

    def fit_one(self, design: Design, counts: Floats | None) -> Fits:
        """Fit on the full sample, or on one resample's counts."""
        return self.fit(design, None if counts is None else counts[None])

    def tuned(self, resample: Resample) -> tuple["Lassos", list[Tuning | None]]:
        """Replace each tuning rule by the level that it chooses, and say how it chose."""
        tunings = [
            rule.tune([self.penalty(e)], resample, self.targets[e])
            if isinstance(rule, Tuner)
            else None
            for e, rule in enumerate(self.rules)
        ]
        if not any(tunings):
            return self, tunings
        rules = (t.lam if t else rule for t, rule in zip(tunings, self.rules, strict=True))
        return replace(self, rules=tuple(rules)), tunings

    def after(self, fits: Fits) -> "Lassos":
        """The same lassos, set to start each resample from what the full sample selected."""
        return replace(self, likely=tuple(np.flatnonzero(fits.union[0]).tolist()))

    def only(self, equations: Any) -> "Lassos":
        """Some of the equations, without the joint refit."""
        rules = tuple(self.rules[e] for e in equations)
        return Lassos(self.targets[equations], self.weights[equations], rules, self.root)

    def penalty(self, e: int) -> Penalty:
        """Equation e's penalty, for a path."""
        columns = np.flatnonzero(self.weights[e] < np.inf)
        return Penalty(columns, self.weights[e, columns], root=self.root)

    def _run(
        self, design: Design, counts: Floats | None, settings: list[Setting], loadings: bool = False
    ) -> Fits:
        keep = np.zeros(len(design.scale), bool) if self.keep is None else np.array(self.keep)
        usable = ((self.weights.min(axis=0) < np.inf) | keep) * design.scale
        request = Request(
            np.array(self.targets),
            np.array(self.weights),
            usable,
            keep,
            np.array(self.likely, np.int64),
            self.joint,
            loadings,
        )
        if not design.centred:  # a given level goes with standard deviations, not root mean squares
            standard = design.standard(None if counts is None else counts[0])
            for row, rule in zip(request.weights, self.rules, strict=True):
                factor = standard if isinstance(rule, float) else np.sign(standard)
                row[row < np.inf] *= factor[row < np.inf]
        data = design.data(resampled=counts is not None)
        counts = np.ones((1, design.n)) if counts is None else counts
        return fit_lassos(data, request, np.array(settings, RULE), counts)

    def _setting(self, design: Design, counts: Floats | None, e: int) -> Setting:
        rule = self.rules[e]
        if not isinstance(rule, PlugIn):
            assert isinstance(rule, float)
            unit = 1.0 if self.root else design.scale[self.targets[e]] or 1.0
            return fixed_setting(rule / unit, self.root)
        if rule.level == "simulated":
            return self.only([e])._simulated(design, counts, rule)
        return rule.setting(design.dependence, counts, self.root)

    def _simulated(self, design: Design, counts: Floats | None, rule: PlugIn) -> Setting:
        """Alternate between fitting and simulating the level, until the selection repeats."""
        dependence, kind = design.dependence, rule.kind(design.dependence)
        c, gamma = rule.constants(dependence, counts)
        n = design.n if counts is None else counts.sum()
        setting, previous = rule.setting(dependence, counts, self.root), None
        for _ in range(1 if kind == HOMOSKEDASTIC else 5):
            fit = self._run(design, None if counts is None else counts[None], [setting])
            if previous is not None and np.array_equal(fit.union, previous):
                break
            previous, candidates = fit.union, np.flatnonzero(fit.loadings[0] < np.inf)
            values = design.local(np.r_[self.targets, candidates], counts)
            target, scores = values[0], values[1:]
            signs = scores @ target / np.linalg.norm(scores, axis=1)
            if kind != HOMOSKEDASTIC:
                residual = (
                    target - fit.coef[0, POST if rule.post else LASSO, 0, candidates] @ scores
                )
                scores *= residual if counts is None else residual / np.sqrt(np.maximum(counts, 1))
                scores = scores if kind == INDEPENDENT else dependence.factor(scores)
            largest = rule.largest_score(scores, signs, gamma, n if self.root else None)
            setting = rule.setting(dependence, counts, self.root, c * largest / sqrt(n))
        return setting


def checked(fits: Fits) -> Fits:
    """Raise if a lasso on one resample cannot be used."""
    failure = lasso_failures(fits)[0]
    if failure == UNCONVERGED:
        raise Stalled
    if failure:
        raise DataError(
            "No degrees of freedom are left: a lasso's columns fit every row that it saw."
        )
    return fits


def fit_each(
    design: Design, counts: Floats | None, targets: Ints, weights: Floats, rules: tuple[Rule, ...]
) -> Floats:
    """Fit any number of lassos on one resample. Returns LASSO or POST, by equation and column."""
    lassos = Lassos(targets, weights, rules)
    parts = np.array_split(np.arange(len(targets)), -(-len(targets) // _AT_ONCE))
    each = [checked(lassos.only(part).fit_one(design, counts)).coef[0] for part in parts]
    return np.concatenate(each, axis=1)
