"""Terms that a formula such as ``y ~ treat * male`` writes out without meaning them as targets."""

import re
from collections.abc import Hashable

import numpy as np

from econshrink.arrays import Flags
from econshrink.core.design.design import Prepared

from .sources import Block

_DECORATION = re.compile(r"^C\(([^,()]*)\)$|\[.*\]$")


def variables_of(term: Hashable) -> frozenset[str]:
    """The factors of a term or a column, whatever their order and coding."""
    return frozenset(_DECORATION.sub(r"\1", part) for part in str(term).split(":"))


def _terms(block: Block) -> list[frozenset[str]]:
    return [variables_of(term) for term in block.terms or block.names]


def _interacted(treatments: Block) -> bool:
    return any(":" in str(term) for term in treatments.terms or treatments.names)


def shared_candidates(treatments: Block, candidates: Block) -> Flags:
    """Mark the candidates that an interaction made treatments, unless all treatments are such."""
    if _interacted(treatments):
        own, offered = set(_terms(treatments)), _terms(candidates)
        if own.difference(offered):
            return np.array([term in own for term in offered], bool)
    return np.zeros(len(candidates.names), bool)


def lost_treatments(treatments: Block, prepared: Prepared) -> dict[Hashable, str]:
    """Give the reason for each treatment that can be left out, so long as another is left.

    Any may be lost to fixed effects; in an interaction, also to `always` or to an empty cell.
    """
    design, lost = prepared.design, {}
    for j, name in enumerate(treatments.names, 1):
        if design.scale[j] == 0:
            lost[name] = prepared.why_empty(j)
    allowed = _interacted(treatments) or set(lost.values()) == {"absorbed"}
    return lost if allowed and len(lost) < len(treatments.names) else {}
