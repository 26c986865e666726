"""How a regression's coefficients are shown."""

import numpy as np

from econshrink.arrays import Floats, Ints, record

from .design import OUTCOME, Design


@record
class Layout:
    """The unpenalized coefficients, and then some columns', in the data's units."""

    reported: Ints
    prior: Floats  # by column; the design is centred at it

    def params(self, design: Design, coef: Floats, on_basis: Floats) -> Floats:
        """Convert rows of coefficients on design.values and design.basis."""
        own = (design.in_units(OUTCOME, coef) + self.prior)[:, self.reported]
        return np.hstack([design.unpenalized(OUTCOME, coef, on_basis), own])
