"""Combines the inference of many splits (Meinshausen, Meier and Buhlmann, 2009)."""

import numpy as np

from econshrink.arrays import Floats, record

_ALPHA = 0.05  # the level of the interval from which a standard error is implied


@record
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
        low, high = -self._quantile(half - self.params), self._quantile(self.params + half)
        return np.column_stack([low, high])

    def implied_errors(self) -> tuple[Floats, float]:
        """The standard errors, and their degrees of freedom, that would give those intervals."""
        from scipy.special import stdtrit

        used = np.isfinite(self.errors).any(axis=1)
        df = float(np.median(self.df[used])) if used.any() else 1.0
        return np.diff(self.bounds(_ALPHA))[:, 0] / (2 * stdtrit(df, 1 - _ALPHA / 2)), df
