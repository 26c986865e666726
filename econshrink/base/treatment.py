"""What the models of a treatment effect share."""

from collections.abc import Hashable
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from econshrink.core.design.resample import Resample
from econshrink.core.design.standardize import orthonormal
from econshrink.core.inference.bootstrap import UNCONVERGED, Stalled
from econshrink.core.inference.regression import check_cov_type
from econshrink.core.lasso.fit import Lassos
from econshrink.core.lasso.plugin import PlugIn
from econshrink.core.lasso.tuning import Tuning
from econshrink.core.parallel import unless_light
from econshrink.data.sample import Roles, build_sample
from econshrink.engine.equations import SATURATED
from econshrink.engine.lassos import Fits
from econshrink.engine.workspace import NEGLIGIBLE
from econshrink.errors import DataError, check_count, listing

from .model import Model, by_equation, read_formula
from .penalties import edge_notes

_WORTH_THREADS = 1_000_000  # values in the design, for tasks that are each one plug-in fit


class TreatmentModel(Model):
    """An outcome, treatments, and candidate controls."""

    _default_rule: ClassVar[PlugIn] = PlugIn()

    def __init__(self, y: Any, d: Any, X: Any, **roles: Unpack[Roles]) -> None:
        self.sample = build_sample({"y": y, "d": d, "X": X}, roles, keep_sparse=True)

    @classmethod
    def from_formula(cls, formula: str, data: Any, *, controls: Any, **roles: Any) -> Self:
        """Build the model from ``"y ~ treatments"`` and a pandas or polars frame.

        `controls` is a formula, a list of columns, or a frame; ``"."`` means every column that
        has no other role. The other roles may name columns too: ``absorb="state + year"``.
        """
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, "d"))

    @property
    def exog_names(self) -> list[Hashable]:
        """The treatments' names."""
        return self.sample.named(self.sample.spans["d"])

    @property
    def _equations(self) -> list[tuple[str, Hashable]]:
        sample, words = self.sample, {"y": "outcome", "d": "treatment", "instrument": "instrument"}
        return [(words[r], name) for r in words for name in sample.named(sample.spans.get(r, ()))]

    def _lassos(self, lam: Any, cov_type: str | None, **options: Any) -> Lassos:
        """Check the shared options, and set up a lasso for the outcome and each treatment."""
        check_cov_type(cov_type, self.sample.design.dependence)
        rules = tuple(map(self._rule, by_equation(lam, "lam", self._equations, self._default_rule)))
        return Lassos(np.arange(len(rules)), self._candidates(len(rules)), rules, **options)

    def _jobs(self, lassos: Lassos, n_jobs: int | None, heavy: bool = False) -> int | None:
        light = lassos.batched and not heavy and self.sample.design.size < _WORTH_THREADS
        return unless_light(n_jobs, light)

    @staticmethod
    def _count_splits(splits: int | None, default: int, fixed: bool, seed: int) -> int:
        check_count("seed", seed, 0)
        if splits is None:
            return 1 if fixed else default
        check_count("splits", splits, 1)
        if fixed and splits > 1:
            raise ValueError("`splits` must be 1 when labels or time order fix the parts.")
        return splits

    def _select(self, lassos: Lassos) -> tuple[Fits, list[str]]:
        """Run the lassos on the full sample, and note any tuning that ended at its grid's edge."""
        tuned, tunings = lassos.tuned(Resample(self.sample.design))
        return tuned.fit(self.sample.design), self._edge_notes(tunings)

    def _edge_notes(self, tunings: list[Tuning | None]) -> list[str]:
        pairs = zip(self._equations, tunings, strict=True)
        return [note for (_, name), t in pairs if t for note in edge_notes(t, f" for {name}")]

    def _check(self, fits: Fits, failure: str) -> None:
        """Say why the final regression cannot be run, if it cannot."""
        sample, design, count = self.sample, self.sample.design, len(self.exog_names)
        if failure == UNCONVERGED:
            raise Stalled
        chosen = np.flatnonzero(fits.union[0])
        saturated = failure and (fits.state["status"] == SATURATED).any()
        if saturated or fits.df[0] - design.absorbed - count <= 0:
            raise DataError(
                f"No degrees of freedom are left: {design.n:,} rows, {len(chosen):,} selected "
                f"controls and {design.absorbed + count:,} other parameters. Raise the penalty, "
                "or use fewer candidates."
            )
        for t, left in enumerate(fits.cross[0].diagonal().tolist()):
            if left <= NEGLIGIBLE:
                values = design.values[chosen]
                coef = np.linalg.lstsq(values.T, design.values[t])[0]
                culprits = listing(sample.named(chosen[np.abs(coef) > 1e-5]))
                raise DataError(
                    f"The {'treatment' if t else 'outcome'} {sample.names[t]!r} is reproduced by "
                    f"the selected controls ({culprits}), "
                    "so no effect can be estimated. Remove them from the candidates."
                )
        if failure:
            independent = orthonormal(design.values[np.r_[chosen, 1 : count + 1]])[1] - len(chosen)
            last = [
                d for t, d in enumerate(self.exog_names) if t not in independent
            ] or self.exog_names
            raise DataError(
                f"The treatment {listing(last)} is reproduced by the selected controls and the "
                "other treatments, so their effects cannot be told apart. Drop one of them."
            )
