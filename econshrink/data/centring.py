"""Notices new rows whose dictionary was centred on other values than the fit's."""

import re
from collections.abc import Hashable, Mapping
from itertools import product
from typing import Any, Self

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.errors import DataError, listing

from .sources import Block

CENTRES = "centres"  # the key, in a dictionary's attrs, of what es.expand learned from its rows
_ROWS, _COLUMNS = 48, 12  # compared, since other centres show in nearly any of them
_ROUNDED = 1e-4  # relative error of a product whose factors were stored in single precision
_POWER = re.compile(r"(.*?)(?:\^(\d))?")


@record
class Centring:
    """What es.expand recorded and, since pandas often loses that, some rows of the fit."""

    centres: Mapping[str, Any]
    names: list[Hashable]
    examples: Floats | None

    @classmethod
    def of(cls, given: object, block: Block) -> Self:
        text = "".join(map(str, block.names)) if getattr(block.recipe, "named", True) else ""
        rows = block.rows[:: 1 + len(block.rows) // _ROWS]
        examples = block.values[rows] if "^" in text or ":" in text else None
        return cls(centres=_centres(given), names=block.names, examples=examples)

    def products(self, used: Flags) -> dict[int, dict[int, int]]:
        """Some of the used columns that are named as products of others, with their exponents."""
        found: dict[int, dict[int, int]] = {}
        if self.examples is not None:
            places = {str(name): j for j, name in enumerate(self.names)}
            for j in np.flatnonzero(used).tolist():
                parts = filter(None, map(_POWER.fullmatch, str(self.names[j]).split(":")))
                powers = {places.get(part[1], j): int(part[2] or 1) for part in parts}
                if j not in powers and len(found) < _COLUMNS:
                    found[j] = powers
        return found

    def check(self, given: object, products: Mapping[int, Mapping[int, int]], new: Any) -> None:
        """Refuse new rows unless each product is the same polynomial in its factors as in the fit.

        ``new[j]`` is column j of the new rows.
        """
        other = _centres(given)
        moved = [name for name, value in self.centres.items() if other.get(name, value) != value]
        for j, powers in products.items():
            assert self.examples is not None
            old = self.examples[:, [j, *powers]]
            rows = np.column_stack([new[k] for k in (j, *powers)])
            rows = rows[np.isfinite(rows).all(axis=1)]
            both = np.vstack([old, rows[:: 1 + len(rows) // _ROWS]])
            if not _is_polynomial(both, powers) and _is_polynomial(old, powers):
                moved.append(str(self.names[j]))
        if moved:
            raise DataError(
                f"The new rows' dictionary was centred differently from the fit's, in "
                f"{listing(moved, 3)}. Build it with es.expand(new, like=X), where X is the fit's."
            )


def _centres(given: object) -> Mapping[str, Any]:
    found: Mapping[str, Any] = getattr(given, "attrs", {}).get(CENTRES, {})
    return found


def _is_polynomial(columns: Floats, powers: Mapping[int, int]) -> bool:
    """Whether the first column is one in the others, of no more than these degrees."""
    target, factors = columns[:, 0], columns[:, 1:] - columns[:, 1:].mean(axis=0)
    factors /= np.where(factors.any(axis=0), np.abs(factors).max(axis=0), 1.0)
    exponents = np.array(list(product(*(range(power + 1) for power in powers.values()))))
    terms = (factors[:, None] ** exponents).prod(axis=2)
    left = target - terms @ np.linalg.lstsq(terms, target)[0]
    return bool(np.abs(left).max() <= _ROUNDED * np.abs(target).max())
