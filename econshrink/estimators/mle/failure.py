"""The ways in which a search for a minimum can fail."""

from typing import Literal

import numpy as np

from econshrink.arrays import Ints
from econshrink.errors import ConvergenceError

Kind = Literal["collapse", "unbounded", "flat", "stalled"]
_REASONS = {
    "collapse": "a parameter collapsed to its boundary",
    "unbounded": "the objective had no minimum",
    "flat": "a parameter was not identified",
    "stalled": "the search did not converge",
}


class NoMinimum(ConvergenceError):
    """Says how the search failed, and in which parameters, for the model to name them."""

    def __init__(self, kind: Kind = "stalled", parameters: Ints | None = None) -> None:
        super().__init__(kind)
        self.kind, self.parameters = kind, np.empty(0, int) if parameters is None else parameters
        self.reason = _REASONS[kind]
