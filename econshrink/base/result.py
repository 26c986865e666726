"""What every regression result has: its sample, a summary, and a bootstrap."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.duplicates import survey
from econshrink.core.inference import bootstrap as resampling
from econshrink.data.sample import Sample
from econshrink.errors import listing
from econshrink.report.grid import Grid

from .bootstrap import BootstrapResult

if TYPE_CHECKING:
    from econshrink.report.summary import Summary

Facts = list[tuple[str, str]]


class Model(Protocol):
    """What a result needs of the model that made it."""

    sample: Sample

    @property
    def endog_names(self) -> str: ...


@lru_cache(maxsize=8)
def _index(names: tuple[Hashable, ...]) -> pd.Index:
    """Making an index takes as long as fitting a small model."""
    return pd.Index(names, tupleize_cols=False)


def name_index(names: Sequence[Hashable]) -> pd.Index:
    return _index(tuple(names)).view()


def series(values: Floats, names: Sequence[Hashable]) -> pd.Series:
    """A fresh Series, so that changing it cannot change the result."""
    return pd.Series(values.copy(), name_index(names), copy=False)


def make_summary(
    title: str, facts: Facts, grids: Sequence[Grid], notes: Sequence[str]
) -> "Summary":
    from econshrink.report.summary import Summary  # statsmodels is slow to import

    return Summary(title, facts, grids, notes)


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(ABC):
    """A fitted regression model."""

    model: Model
    title: str

    @property
    @abstractmethod
    def params(self) -> pd.Series:
        """The estimates, in the data's units."""

    @property
    @abstractmethod
    def selected(self) -> list[Hashable]:
        """The candidates that were chosen."""

    @property
    @abstractmethod
    def dropped(self) -> dict[Hashable, str]:
        """Columns that could carry no information, each with the reason."""

    @property
    def nobs(self) -> int:
        """Rows in the sample."""
        return self.model.sample.design.n

    @property
    def rows(self) -> Ints:
        """The sample's row positions in the data as given."""
        return np.sort(self.model.sample.rows.positions)

    @property
    def n_clusters(self) -> tuple[int, ...]:
        """The number of clusters, for each way of clustering."""
        return tuple(int(way.max()) + 1 for way in self.model.sample.design.dependence.groups[:2])

    @property
    def n_candidates(self) -> int:
        """Candidates left once constant and duplicate columns are dropped."""
        sample = self.model.sample
        offered = set(sample.named(sample.candidates))
        return len(offered - self.dropped.keys())

    def _sample_facts(self) -> Facts:
        sample = self.model.sample
        facts = [("Dep. variable", self.model.endog_names), ("No. observations", f"{self.nobs:,}")]
        if sample.rows.lost:
            facts.append(("Rows dropped", f"{sample.rows.total - self.nobs:,}"))
        if "weights" in sample.role_names:
            facts.append(("Weights", sample.role_names["weights"][0]))
        if "offset" in sample.role_names:
            facts.append(("Offset", sample.role_names["offset"][0]))
        if "absorb" in sample.role_names:
            facts.append(("Fixed effects", ", ".join(sample.role_names["absorb"])))
        if "cluster" in sample.role_names:
            ways = zip(sample.role_names["cluster"], self.n_clusters, strict=True)
            facts.append(("Clusters", ", ".join(f"{count:,} ({name})" for name, count in ways)))
        if sample.design.dependence.lags:
            facts.append(("Newey-West lags", str(sample.design.dependence.lags)))
        return facts

    def _sample_notes(self) -> list[str]:
        sample, notes = self.model.sample, []
        rows = sample.rows
        for reason, count in rows.lost.items():
            where = f" (in {listing(rows.missing)})" if reason == "missing values" else ""
            notes.append(f"Rows dropped for {reason}: {count:,}{where}.")
        if sample.design.dependence.lags and np.ptp(rows.positions) >= self.nobs:
            notes.append("The rows on either side of a dropped one count as adjacent in time.")
        by_reason: dict[str, list[Hashable]] = {}
        for name, reason in self.dropped.items():
            by_reason.setdefault(reason.partition(" of ")[0], []).append(name)
        return notes + [
            f"Columns dropped as {reason} ({len(names):,}): {listing(names, 5)}."
            for reason, names in by_reason.items()
        ]

    def __repr__(self) -> str:
        counts = f"{self.nobs:,} rows, {len(self.selected)} of {self.n_candidates:,} selected"
        return f"<{self.title} of {self.model.endog_names}: {counts}>"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Fitted):
    """A frequentist fit, which can be redone on resamples."""

    _pipeline: resampling.Pipeline

    @abstractmethod
    def _influence(self) -> Floats | None:
        """Each row's first-order effect on each of `params`, if that is known."""

    @property
    def _resampled(self) -> Design:
        """The design that the pipeline runs on."""
        return self.model.sample.design

    def _refusal(self) -> str:
        """Why bootstrap intervals would be invalid, if they would."""
        return ""

    def bootstrap(
        self, reps: int = 2000, seed: int = 0, n_jobs: int | None = None
    ) -> BootstrapResult:
        """Repeat the whole fit, selection included, on resamples of the data (Efron, 2014).

        Rows are resampled, or whole clusters if the model has `cluster`, or blocks if `hac`.

        Parameters
        ----------
        reps : int
            The number of draws.
        seed : int
            Draw k depends on the seed and on k alone.
        n_jobs : int, optional
            Defaults to an active ``joblib.parallel_config``, or else every core. It never
            changes the numbers.
        """
        sample = self.model.sample
        draws = resampling.bootstrap(self._pipeline, self._resampled, reps, seed, n_jobs)
        offered = list(sample.candidates)
        return BootstrapResult(
            self.title,
            self.params,
            draws,
            series(draws.inclusion[offered], sample.named(offered)),
            sample.rows.positions,
            self._influence,
            self._sample_facts(),
            self._refusal(),
            getattr(self, "_predictor", None),
        )


def surveyed_drops(sample: Sample) -> dict[Hashable, str]:
    """The same as `dropped_columns`, for a result that ran no one lasso on the full sample."""
    weights = np.full(len(sample.names), np.inf)
    weights[sample.candidates] = 1.0
    found = survey(sample.design, weights)
    return dropped_columns(sample, found.twin, found.loadings[0] < np.inf)


def dropped_columns(sample: Sample, twin: Ints, used: Flags) -> dict[Hashable, str]:
    """Explain each candidate that the engine did not use, and each redundant `always` column."""
    design, prepared, reasons = sample.design, sample.prepared, {}
    offered = list(sample.candidates)
    standing = {twin[j]: sample.names[j] for j in offered if used[j]}
    for j in offered:
        if prepared.spread[j] == 0:
            reasons[sample.names[j]] = "constant"
        elif design.scale[j] == 0:
            by_always = (design.explained[:, j] * prepared.always_spread).any()
            reasons[sample.names[j]] = "collinear with `always`" if by_always else "absorbed"
        elif not used[j] and twin[j] in standing:
            reasons[sample.names[j]] = f"duplicate of {standing[twin[j]]!r}"
    for k in np.flatnonzero(prepared.always_spread == 0):
        if k >= sample.intercept:
            reasons[sample.unpenalized[k]] = "redundant in `always`"
    return reasons
