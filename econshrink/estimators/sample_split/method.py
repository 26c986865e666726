"""Select on one half of the sample, infer on the other, and combine many such splits."""

from dataclasses import dataclass

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core import parallel
from econshrink.core.design.dependence import Dependence
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.design.standardize import orthonormal
from econshrink.core.inference.bootstrap import Estimates, Pipeline
from econshrink.core.inference.regression import Regression, covariance, regress
from econshrink.core.lasso.fit import Lassos, checked
from econshrink.core.lasso.validation import random_part
from econshrink.engine.lassos import LASSO
from econshrink.errors import DataError


@dataclass(frozen=True, eq=False)
class Splits:
    """Each split's inference, a row for each. A target that a split cannot test has error inf."""

    params: Floats
    errors: Floats
    df: Floats
    tests: Floats  # Bonferroni's factor: one for treatments, else the number selected

    def _quantile(self, values: Floats) -> Floats:
        """The least value that half of the splits do not exceed."""
        return np.asarray(np.sort(values, axis=0)[(len(values) - 1) // 2])

    @property
    def _factor(self) -> Floats:
        return (self.tests * (2 if len(self.df) > 1 else 1))[:, None]

    def pvalues(self) -> Floats:
        """Twice the median p-value, on the better side (Meinshausen, Meier and Buhlmann, 2009)."""
        from scipy.special import stdtr

        t, df = self.params / self.errors, self.df[:, None]
        sides = [self._quantile(2 * self._factor * stdtr(df, sign * t)) for sign in (-1, 1)]
        return np.asarray(np.minimum(np.minimum(*sides), 1.0))

    def bounds(self, alpha: float) -> Floats:
        """The values that those p-values do not reject."""
        from scipy.special import stdtrit

        half = stdtrit(self.df[:, None], 1 - alpha / (2 * self._factor)) * self.errors
        return np.column_stack(
            [-self._quantile(half - self.params), self._quantile(self.params + half)]
        )


@dataclass(frozen=True, eq=False)
class SampleSplit(Pipeline):
    """With treatments among the lassos' targets, their effects; without, the selected columns'."""

    lassos: Lassos
    reported: Ints
    splits: int
    seed: int

    def _split(self, resample: Resample, k: int) -> tuple[Regression | None, Ints, Flags]:
        """Return OLS on the second half, the places of its coefficients, and the selections."""
        design, treatments = resample.design, self.lassos.targets[1:]
        held = random_part(resample, 0.5, parallel.stream(self.seed, k))
        fits = checked(self.lassos.fit(design.countable or design, (resample.times * ~held)[None]))
        chosen, selections = np.flatnonzero(fits.union[0]), fits.coef[0, LASSO] != 0
        columns = np.concatenate([[0], chosen, treatments])
        rows = np.repeat(np.arange(design.n), (resample.times * held).astype(int))
        dependence = (
            design.dependence.subset(rows) if resample.counts is None else Dependence(len(rows))
        )
        half = design.only(columns).take(rows, dependence)
        independent = orthonormal(half.values[1:].copy())[1] + 1
        if len(treatments):
            controls, targets = (
                independent[independent <= len(chosen)],
                np.arange(len(chosen) + 1, len(columns)),
            )
            testable = bool(np.isin(targets, independent).all())
        else:  # where the second half cannot tell the selected columns apart, it tests none
            controls, targets = independent[:0], independent
            testable = 0 < len(independent) == int(np.count_nonzero(half.scale[1:]))
        testable &= (
            half.scale[0] > 0
            and half.n > half.absorbed + len(independent)
            and half.dependence.units() > 1
        )
        fit = regress(half, 0, targets, controls) if testable else None
        return fit, np.searchsorted(self.reported, columns[targets]), selections

    def _infer(
        self, design: Design, kind: str | None, k: int
    ) -> tuple[Floats, Flags, Floats | None, str]:
        fit, places, selections = self._split(Resample(design), k)
        row = np.repeat([[0.0], [np.inf], [1.0], [1.0]], len(self.reported), axis=1)
        if fit is None:
            return row, selections, None, ""
        found = covariance(fit, kind)
        row[0, places], row[1, places] = fit.coef * fit.units, np.sqrt(found.matrix.diagonal())
        row[2], row[3] = found.df, 1 if len(self.lassos.targets) > 1 else len(places)
        return row, selections, found.matrix if len(self.lassos.targets) > 1 else None, found.kind

    def fit(
        self, design: Design, kind: str | None, n_jobs: int | None
    ) -> tuple[Splits, Flags, Floats | None, str]:
        """Return the splits, what any of them selected, their mean covariance, and its kind."""
        each = parallel.run(self._infer, (design, kind), range(self.splits), n_jobs, label="splits")
        params, errors, df, tests = np.array([row for row, *_ in each]).transpose(1, 0, 2)
        matrices = [matrix for _, _, matrix, _ in each if matrix is not None]
        if len(self.lassos.targets) > 1 and 2 * len(matrices) <= self.splits:
            raise DataError(
                "In most splits the second half has no degrees of freedom left, or a treatment is "
                "constant or reproduced by the selected controls there. Use DoubleSelection."
            )
        splits = Splits(params, errors, df[:, 0], tests[:, 0])
        chosen = np.any([selections for _, selections, _, _ in each], axis=0)
        return (
            splits,
            chosen,
            np.mean(matrices, axis=0) if matrices else None,
            max(k for *_, k in each),
        )

    def estimate(self, params: Floats, tested: Flags) -> Floats:
        """The median over splits. A column that was not selected counts as zero."""
        if len(self.lassos.targets) > 1:
            params = params[tested.all(axis=1)]
        if not len(params):
            raise DataError("No split could be used: the second half identifies no effect.")
        return np.asarray(np.median(params, axis=0))

    def size(self, design: Design) -> int:
        return len(self.reported)

    def once(self, design: Design, counts: Floats | None) -> Estimates:
        resample, params = Resample(design, counts), np.zeros((self.splits, len(self.reported)))
        tested, chosen = np.zeros(params.shape, bool), np.zeros(len(design.scale), bool)
        for k in range(self.splits):
            fit, places, selections = self._split(resample, k)
            chosen |= selections.any(axis=0)
            if fit:
                params[k, places], tested[k, places] = fit.coef * fit.units, True
        return Estimates(self.estimate(params, tested)[None], chosen[None], [""])
