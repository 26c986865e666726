"""What all pictures share: their axes, colours and labels."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from .text import Latex

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct in print and for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP*"
GREY = "#B8B8B8"
BAND = {"color": COLOURS[0], "alpha": 0.2, "linewidth": 0}


def _pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: install econshrink's `plot` extra.") from error
    return plt


def axes(ax: Axes | None, xlabel: str, ylabel: str = "", rows: int = 0) -> Axes:
    if ax is None:
        height = 1.2 + 0.22 * rows if rows else 4.0
        ax = _pyplot().subplots(figsize=(6.5, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    return ax


def grid(count: int, across: int) -> tuple[Figure, list[Axes]]:
    """A new figure with this many small panels."""
    down = -(-count // across)
    size = max(6.5, 2.2 * across), 1.0 + 1.7 * down
    figure = _pyplot().figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(down, across, k + 1) for k in range(count)]


def plain(name: Hashable, most: int = 60) -> str:
    """Keep a name from being read as mathematics, and from swamping the picture."""
    if isinstance(name, Latex):
        return name.source
    text = str(name)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")
