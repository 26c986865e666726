"""The result of a doubly robust average effect."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Floats
from econshrink.base.result import Facts
from econshrink.estimators.sample_split.result import EffectResult
from econshrink.report import plots
from econshrink.report.grid import Figure, Grid


@dataclass(frozen=True, eq=False, repr=False)
class AverageEffectResult(EffectResult):
    """An ATE, ATT, LATE or LATT, and the overlap that it rests on."""

    estimand: str
    bounds: tuple[float, float]
    _propensity: Floats  # the median over splits
    _assigned: Flags
    _clipped: Flags  # in any split

    @property
    def _assignment(self) -> str:
        return str(self.model.sample.names[self._findings.equations[-1]])

    @property
    def propensity(self) -> pd.Series:
        """Each row's out-of-fold chance of treatment, or of the instrument, before clipping."""
        rows = self.model.sample.rows
        index = self.rows if rows.index is None else rows.index[self.rows]
        return pd.Series(self._propensity[np.argsort(rows.positions)], index, name="propensity")

    @property
    def n_trimmed(self) -> int:
        """Rows whose propensity was clipped to `bounds` in some split."""
        return int(self._clipped.sum())

    @property
    def overlap(self) -> pd.DataFrame:
        """The propensity's quantiles in each arm, with its `rows` and how many were `trimmed`."""
        arms = {f"{self._assignment} = {arm}": self._assigned == arm for arm in (0, 1)}
        quantiles = [
            np.quantile(self._propensity[a], [0, 0.05, 0.5, 0.95, 1]) for a in arms.values()
        ]
        table = pd.DataFrame(quantiles, list(arms), ["min", "5%", "median", "95%", "max"])
        return table.assign(
            rows=[arm.sum() for arm in arms.values()],
            trimmed=[self._clipped[arm].sum() for arm in arms.values()],
        )

    def plot_overlap(self, ax: Any = None) -> Any:
        """Draw the propensity's histogram in each arm, one above the axis and one below."""
        return plots.overlap(ax, self._propensity, self._assigned, self._assignment, self.bounds)

    def _details(self, alpha: float) -> tuple[Facts, list[Grid], list[str]]:
        (facts, _, notes), table = super()._details(alpha), self.overlap
        rows = [
            (arm, *(Figure(f"{v:.3f}") for v in row[:5]), *(Figure(f"{v:,.0f}") for v in row[5:]))
            for arm, row in zip(table.index, table.to_numpy(), strict=True)
        ]
        trimming = (
            f"Trimming: the propensity of {self.n_trimmed:,} rows was clipped to "
            f"[{self.bounds[0]:.5g}, {self.bounds[1]:.5g}]. No row is dropped."
        )
        return facts, [Grid([("Overlap", *table)], [rows], "l" + "r" * 7)], [*notes, trimming]
