"""Binary and count outcomes: their likelihood, and its unpenalized maximum."""

from dataclasses import dataclass, replace

import numpy as np

from ..engine.jit import Floats, Ints


@dataclass(frozen=True, eq=False)
class Outcome:
    """An outcome as given, with the logit or the Poisson likelihood and an offset to its index."""

    binomial: bool
    y: Floats
    offset: Floats

    def take(self, rows: Ints) -> "Outcome":
        return replace(self, y=self.y[rows], offset=self.offset[rows])

    def mean(self, eta: Floats) -> Floats:
        """The expected outcome at an index that includes the offset."""
        return np.exp(-np.logaddexp(0, -eta) if self.binomial else np.minimum(eta, 500))

    def variance(self, eta: Floats) -> Floats:
        return self.mean(eta) * self.mean(-eta) if self.binomial else self.mean(eta)

    def deviance(self, eta: Floats) -> Floats:
        """Twice each row's log-likelihood below that of a perfect fit."""

        def entropy(p: Floats) -> Floats:
            return p * np.log(np.where(p > 0, p, 1.0))

        y = self.y
        if self.binomial:
            return 2 * (np.logaddexp(0, eta) - y * eta + entropy(y) + entropy(1 - y))
        return 2 * (self.mean(eta) - y * eta + entropy(y) - y)

    def maximize(self, columns: Floats, weights: Floats) -> Floats | None:
        """Return the maximum-likelihood coefficients, or None if the columns separate the outcome.

        Under separation every Newton step moves some rows' index by about one, without end. A
        maximum that exists is reached in far fewer than the steps allowed here.
        """
        start = (
            (self.y + 0.5) / 2 if self.binomial else (self.y + weights @ self.y / weights.sum()) / 2
        )
        eta = np.log(start / (1 - start) if self.binomial else start)
        coef, loss = np.zeros(len(columns)), np.inf
        for _ in range(30):
            variance = np.maximum(self.variance(eta), 1e-200)
            root = np.sqrt(weights * variance)
            working = eta - self.offset + (self.y - self.mean(eta)) / variance
            new = np.linalg.lstsq((columns * root).T, working * root, 1e-13)[0]
            for _ in range(30):
                moved = self.offset + new @ columns
                if weights @ self.deviance(moved) <= loss * (1 + 1e-12) + 1e-300:
                    break
                new = (new + coef) / 2
            if np.abs(moved - eta).max() < 1e-7:
                return np.asarray(new)
            coef, eta, loss = new, moved, float(weights @ self.deviance(moved))
        return None
