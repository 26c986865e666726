"""Options that give a number for each of some named things."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats
from econshrink.errors import DataError, listing, suggestion


def by_name(given: Any, names: list[Hashable], option: str, default: float) -> Floats:
    """Read one number for all, or numbers by position or by name."""
    values = np.full(len(names), default)
    if given is None:
        return values
    places: Any = slice(None)
    if isinstance(given, Mapping | pd.Series):
        if unknown := [name for name, _ in given.items() if name not in names]:
            raise DataError(
                f"`{option}` names {listing(unknown)}, not among {listing(names)}."
                + suggestion(unknown[0], names)
            )
        places, given = [names.index(n) for n, _ in given.items()], [v for _, v in given.items()]
    numbers = np.asarray(given, float)
    if numbers.shape not in ((), values[places].shape) or not np.isfinite(numbers).all():
        raise DataError(f"`{option}` needs a finite number for each of {listing(names)}.")
    values[places] = numbers
    return values
