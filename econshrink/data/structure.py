"""How a sample's rows depend on each other, read from its clusters and dates."""

import numpy as np

from econshrink.arrays import Flags, Ints
from econshrink.core.design.dependence import Clustered, Dependence, Serial, TwoWay
from econshrink.core.design.effects import constant_within
from econshrink.core.design.folds import WIDESPREAD
from econshrink.errors import DataError, check_count, listing

from .labels import Labels
from .panel import Panel
from .sources import Block


def check_hac(hac: int | None, cluster: object) -> None:
    if hac is not None:
        check_count("hac", hac, 0)
        if cluster is not None:
            raise ValueError("Use `cluster` or `hac`, not both: clusters allow serial correlation.")


def serial_dependence(panel: Panel, rows: Ints, hac: int) -> Dependence:
    """Return that of some rows in time order. Those left out between them make gaps."""
    if panel.no_time:
        raise DataError(f"`hac` follows time, but {panel.no_time}")
    serial = Serial(n=len(rows), most=hac, times=panel.periods[rows])
    if hac >= serial.length - 1:
        raise DataError(f"hac={hac} lags is too many for {serial.length} periods.")
    return serial if hac or serial.length < len(rows) else Dependence(n=len(rows))


def dependence_of(n: int, codes: Ints | None, cluster: Labels | None) -> Dependence:
    """Return that of n rows, given any sorted cluster codes."""
    if codes is None or cluster is None:
        return Dependence(n=n)
    if len(codes) > 2:
        raise DataError(f"`cluster` takes one or two columns, not {listing(cluster.names)}.")
    for name, way in zip(cluster.names, codes, strict=True):
        if way.max() == 0:
            raise DataError(f"Column {name!r} has only one cluster. Inference needs several.")
    if len(codes) == 1:
        return Clustered(n=n, codes=codes[0])
    return TwoWay(n=n, codes=codes[0], second=codes[1])


def inside_clusters(candidates: Block, assigned: Block, dependence: Dependence) -> Flags:
    """Mark the columns that are zero outside one cluster, if many rows have such a column.

    A penalty that takes clusters as its observations sees one observation of each, so it cannot
    judge them, and leaves out most of a set of cluster dummies however much they confound.
    They confound nothing if what is `assigned`, the treatment or the instrument, goes by cluster.
    """
    values, rows, found = candidates.values, candidates.rows, np.zeros(len(candidates.names), bool)
    if not isinstance(dependence, Clustered):
        return found
    sizes, least = np.diff(dependence.starts), WIDESPREAD * len(rows)
    if sizes.max() * len(found) > least:
        middles = values[rows[dependence.starts[:-1] + sizes // 2]] != 0
        homes = set()
        for j in np.flatnonzero(middles.sum(axis=0) == 1):
            clusters = dependence.codes[(values[:, [j]][rows] != 0).nonzero()[0]]
            found[j] = clusters[0] == clusters[-1]
            homes.update(clusters[: int(found[j])])
        own = assigned.values[assigned.rows].T if sizes[list(homes)].sum() > least else ()
        found &= len(own) > 0 and not any(constant_within(v, dependence.codes) for v in own)
    return found


def check_whole_clusters(folds: Ints, dependence: Dependence, option: str) -> None:
    """Refuse folds that split a cluster. The rows are in the order of their clusters."""
    for clusters in dependence.groups[:1]:
        if np.diff(folds)[np.diff(clusters) == 0].any():
            raise DataError(f"`{option}` splits a cluster, so test rows would leak into the fit.")
