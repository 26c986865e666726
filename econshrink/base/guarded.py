"""The result of a method that has the guard, and so a published variant too."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from econshrink.arrays import record
from econshrink.core.design.resample import Resample
from econshrink.core.inference.estimate import Guarded, Method
from econshrink.errors import ConvergenceError, DataError, NoEstimate, listing

from .inference import Details, InferenceResult
from .model import Model

_CRITICAL, _LEAST_GAP = 2, 1  # Hausman's contrast at 5%, but no gap under one standard error counts
_MUCH_WIDER = 4  # times the published interval; fitting noise alone costs the guard far less
_BY_THE_GUARD = (
    "This comes from the controls that the guard adds. guard=False gives an estimate, which holds "
    "only if the candidates that the lassos left out do not matter."
)


@record
class GuardedResult(InferenceResult):
    """Estimates that, by default, also control for the next predictors of the treatment."""

    _method: Guarded[Any]

    @classmethod
    def _of(cls, model: Model, method: Method[Any], cov_type: str | None) -> Self:
        """Say so if the guard alone stands in the way of an estimate."""
        try:
            return super()._of(model, method, cov_type)
        except NoEstimate as error:
            if isinstance(method, Guarded) and method.guard:
                with suppress(DataError, ConvergenceError):
                    replace(method, guard=False).estimate(Resample(model.sample.design))
                    error.args = (f"{error} {_BY_THE_GUARD}",)
            raise

    @property
    def guarded(self) -> Self:
        """The same fit with ``guard=True``, the default."""
        return self if self._method.guard else self._other

    @property
    def unguarded(self) -> Self:
        """The same fit with ``guard=False``: the published estimator."""
        return self._other if self._method.guard else self

    @cached_property
    def _other(self) -> Self:
        method = replace(self._method, guard=not self._method.guard)
        estimate = method.again(Resample(self._design), self._estimate)
        return replace(self, _method=method, _estimate=estimate)

    @cached_property
    def _comparison(self) -> Self | str:
        """The other variant of a single effect, or else any note on why there is none."""
        if len(self._names) > 1 or not self.n_candidates:
            return ""
        try:
            other = self._other
            return other if len(other._names) == 1 else ""
        except (DataError, ConvergenceError) as error:
            return f"There is no {self._other_name} estimate. {error}"

    @property
    def _other_name(self) -> str:
        return "unguarded" if self._method.guard else "guarded"

    @property
    def cautions(self) -> list[str]:
        """What a reader of these numbers should know. Summaries and tables show it."""
        cautions, other = super().cautions, self._comparison if self._method.guard else ""
        if isinstance(other, str):
            return cautions
        own, published = (np.diff(each.conf_int())[0, 0] for each in (self, other))
        if own > _MUCH_WIDER * published:
            added = self.model.sample.named(self._estimate.selected & ~other._estimate.selected)
            cautions.append(
                f"The controls that the guard added ({listing(added, 4) or 'to its own equation'}) "
                "leave little of the treatment's variation, so the interval is far wider than the "
                "unguarded one. Do some candidates add up to the treatment?"
            )
        return cautions

    def _summary_rows(self, alpha: float) -> pd.DataFrame:
        table, other = self._coefficients(alpha), self._comparison
        if isinstance(other, str):
            return table
        row = other._coefficients(alpha).rename(lambda name: f"{name} ({self._other_name})")
        return pd.concat([table, row])

    def _footer(self) -> tuple[dict[str, str], list[str]]:
        facts, effects = super()._footer()
        return facts | {"Guard": "Yes" if self._method.guard else "No"}, effects

    def _details(self, alpha: float) -> Details:
        facts, other = [("Guard", "on" if self._method.guard else "off")], self._comparison
        if isinstance(other, str):
            return Details(facts=facts, notes=[other] if other else [])
        guarded, published = self.guarded, self.unguarded
        notes = [
            "The unguarded estimate is the published one. The guard also controls for the next "
            "predictors of the treatment."
        ]
        (own,), (wider,) = published._covariance.errors, guarded._covariance.errors
        gap = abs(guarded._estimate.params - published._estimate.params)[0] / own
        if gap > max(_CRITICAL * max((wider / own) ** 2 - 1, 0) ** 0.5, _LEAST_GAP):
            notes.append(
                f"The two disagree, by {gap:.1f} standard errors. The lasso has probably missed "
                "confounders: prefer the guarded estimate."
            )
        return Details(facts=facts, notes=notes)
