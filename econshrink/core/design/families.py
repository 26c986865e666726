"""Binary and count outcomes: their likelihood, and its unpenalized maximum."""

from dataclasses import dataclass, replace

import numpy as np

from econshrink.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Outcome:
    """An outcome as given, with the logit or the Poisson likelihood and an offset to its index."""

    binomial: bool
    y: Floats
    offset: Floats

    @property
    def events(self) -> int:
        """Rows with a positive count, or with the rarer of two outcomes."""
        count = int(np.count_nonzero(self.y))
        return min(count, len(self.y) - count) if self.binomial else count

    def take(self, rows: Ints) -> "Outcome":
        return replace(self, y=self.y[rows], offset=self.offset[rows])

    def mean(self, eta: Floats) -> Floats:
        """The expected outcome at an index that includes the offset."""
        odds: Floats = np.exp(np.clip(eta, -700, 500))
        return odds / (1 + odds) if self.binomial else odds

    def variance(self, eta: Floats) -> Floats:
        if not self.binomial:
            return self.mean(eta)
        small = self.mean(-np.abs(eta))
        return small * (1 - small)

    def _cumulant(self, eta: Floats) -> Floats:
        if not self.binomial:
            return self.mean(eta)
        return np.asarray(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))

    def deviance(self, eta: Floats) -> Floats:
        """Twice each row's log-likelihood below that of a perfect fit."""

        def entropy(p: Floats) -> Floats:
            return p * np.log(np.where(p > 0, p, 1.0))

        y = self.y
        perfect = entropy(y) + (entropy(1 - y) if self.binomial else -y)
        return 2 * (self._cumulant(eta) - y * eta + perfect)

    def maximize(
        self, columns: Floats, weights: Floats, start: Floats | None = None
    ) -> Floats | None:
        """Return the maximum-likelihood coefficients, or None if the columns separate the outcome.

        `start` is an index to begin from.
        """
        coef, drifting = self.newton(columns, weights, start)
        return None if drifting.any() else coef

    def newton(
        self, columns: Floats, weights: Floats, start: Floats | None = None
    ) -> tuple[Floats, Flags]:
        """Return the last of Newton's coefficients, and the rows that the columns separate.

        Under separation every step moves those rows' index by about one, without end. A maximum
        that exists is reached in far fewer than the steps allowed here.
        """
        if start is None:
            mean = (self.y + (0.5 if self.binomial else weights @ self.y / weights.sum())) / 2
            start = np.log(mean / (1 - mean) if self.binomial else mean)
        eta, coef, loss = start, np.zeros(len(columns)), np.inf
        gap = eta - self.offset  # what coef leaves of the index
        for _ in range(30):
            mean = self.mean(eta)
            variance = np.maximum(self.variance(eta), 1e-200)
            root = np.sqrt(weights * variance)
            step = _least_squares(columns * root, (gap + (self.y - mean) / variance) * root)
            for _ in range(30):
                moved = self.offset + (coef + step) @ columns
                after = float(weights @ (self._cumulant(moved) - self.y * moved))
                if after <= loss + 1e-12 * (abs(loss) + weights @ self.y):
                    break
                step /= 2
            change, coef, eta, loss, gap = np.abs(moved - eta), coef + step, moved, after, 0 * gap
            if change.max() < 1e-7:
                break
        return coef, change >= max(1e-7, 1e-3 * change.max())


def _least_squares(rows: Floats, target: Floats) -> Floats:
    """By the normal equations, unless those would lose the small directions that separate."""
    sizes, vectors = np.linalg.eigh(rows @ rows.T)
    if len(sizes) and sizes[0] > 1e-9 * sizes[-1]:
        return np.asarray(vectors @ (rows @ target @ vectors / sizes))
    return np.asarray(np.linalg.lstsq(rows.T, target, 1e-13)[0])
