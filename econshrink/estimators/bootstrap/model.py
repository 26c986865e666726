"""Efron's bootstrap of any function of a frame."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints
from econshrink.base.bootstrap import BootstrapResult
from econshrink.core import parallel
from econshrink.core.design.dependence import Dependence
from econshrink.core.inference.bootstrap import Draws
from econshrink.data import columns
from econshrink.data.frames import Table
from econshrink.data.labels import named_labels
from econshrink.data.sample import dependence_of
from econshrink.data.sources import source
from econshrink.errors import DataError, check_between, check_choice, check_count, listing


def bootstrap(
    statistic: Callable[[Any], Any],
    data: Any,
    *,
    reps: int = 2000,
    seed: int = 0,
    n_jobs: int | None = None,
    cluster: str | list[Hashable] | None = None,
    relabel: bool | None = None,
    hac: int | None = None,
    method: Literal["pairs", "wild", "parametric"] = "pairs",
    outcome: Hashable = None,
    fitted: Any = None,
    sigma: float | None = None,
) -> BootstrapResult:
    """Rerun a whole analysis, model selection included, on resamples of a frame (Efron, 2014).

    Parameters
    ----------
    statistic : callable
        Takes a frame like `data`. Returns a number, an array, a Series, a mapping, or a result
        with `params`; predictions at chosen rows will do. A draw in which it raises ValueError or
        ArithmeticError, or returns a value that is not finite, is counted as failed.
    data : pandas or polars frame
    reps, seed, n_jobs
        As for a result's `bootstrap`. Jobs are threads, unless ``joblib.parallel_config`` names
        another backend; pure Python code gains more from ``backend="loky"``.
    cluster : str or list, optional
        One or two columns. Whole clusters are drawn, and these columns are relabelled, so a
        cluster drawn twice is two clusters.
    relabel : bool, optional
        By default, a statistic that changes when the clusters get other labels is refused. True
        skips that check; False keeps the labels as they are.
    hac : int, optional
        Draw blocks of rows, as a model with these lags would.
    method : {"pairs", "wild", "parametric"}
        The last two keep the rows and replace the column `outcome` by `fitted` plus noise: its
        residual with a random sign (one for each cluster), or normal with spread `sigma`.
    outcome : name
    fitted : array_like
        The outcome's fitted values, from a model large enough to be nearly unbiased.
    sigma : float, optional
        By default the residuals' root mean square, which is too small if `fitted` has many
        parameters.

    Examples
    --------
    >>> import pandas as pd, econshrink as es
    >>> frame = pd.DataFrame({"wage": range(100)})
    >>> round(float(es.bootstrap(lambda f: f.wage.mean(), frame, reps=500).bse.iloc[0]))
    3
    """
    check_count("reps", reps, 2)
    check_count("seed", seed, 0)
    check_choice("method", method, ("pairs", "wild", "parametric"))
    table = Table(data)
    dependence, order, names = _dependence(table, cluster, hac)
    if method == "pairs":
        if outcome is not None or fitted is not None or sigma is not None:
            raise ValueError("outcome, fitted and sigma are for method='wild' or 'parametric'.")
        maker: _Rows | _Noise = _Rows(table, dependence, order, [] if relabel is False else names)
    else:
        maker = _noise(table, dependence, order, method, outcome, fitted, sigma)
    params = _values(statistic(table.data.copy() if table.is_pandas else data))
    if len(absent := params.index[~np.isfinite(params)]):
        raise DataError(f"The statistic is not finite on the full data: {listing(absent)}.")
    if relabel is not None and not (names and method == "pairs"):
        raise ValueError("relabel is for draws of whole clusters.")
    if relabel is None and names and method == "pairs":
        codes = dependence.groups[:2, np.argsort(order)]
        _check_labels(
            statistic,
            _changed(table, None, dict(zip(names, codes.max() - codes, strict=True))),
            params,
            names,
        )
    scheme = Draws(np.empty((0, 0)), np.empty(0), [], dependence, seed, method)
    values, failures = parallel.draws(
        _batch, (statistic, maker, scheme, params.index), reps, n_jobs
    )
    draws = Draws(values, np.empty(0), failures, dependence, seed, method)
    facts = [("No. observations", f"{len(table):,}"), ("Method", method)]
    title = getattr(statistic, "__name__", "statistic")
    return BootstrapResult(title, params, draws, pd.Series(dtype=float), order, None, facts)


def _dependence(
    table: Table, cluster: Any, hac: int | None
) -> tuple[Dependence, Ints, list[Hashable]]:
    """Return how the rows depend, their order with clusters together, and the cluster columns."""
    if len(table) < 2:
        raise DataError("Too few rows to resample.")
    if cluster is None:
        return dependence_of(len(table), None, None, hac), np.arange(len(table)), []
    if not isinstance(cluster, str | list):
        raise DataError("`cluster` must name columns of the data, so that draws can relabel them.")
    groups = named_labels(cluster, table, "cluster")
    if groups.missing() or any(len(way) > 1 for way in groups.ways):
        raise DataError(
            f"`cluster` must name whole columns without missing values: {listing(groups.names)}."
        )
    codes = groups.codes()
    order = np.argsort(codes[0], kind="stable")
    return (
        dependence_of(len(table), codes[:, order], groups, hac),
        order,
        [way[0] for way in groups.ways],
    )


def _check_labels(
    statistic: Callable[[Any], Any], relabelled: Any, params: pd.Series, names: list[Hashable]
) -> None:
    """Relabelled draws would be nonsense to a statistic that reads the labels' values."""
    try:
        again = _values(statistic(relabelled))
        same = again.index.equals(params.index) and np.allclose(again, params, 1e-6, 0)
    except (ValueError, ArithmeticError, LookupError):
        same = False
    if not same:
        raise DataError(
            f"The statistic changes when {listing(names)} gets other labels, as it does in each "
            "draw. Cluster on a copy of the column that the statistic uses only to group rows. "
            "If it changes only because it is random, pass relabel=True."
        )


def _changed(table: Table, rows: Ints | None, new: dict[Any, Any]) -> Any:
    """Some rows of the data, in its own kind of frame, with some columns replaced."""
    if not table.is_pandas:
        frame = table.data if rows is None else table.data[rows]
        backend = nw.get_native_namespace(frame)
        return frame.with_columns(
            *(nw.new_series(k, v, backend=backend) for k, v in new.items())
        ).to_native()
    frame = table.data.copy() if rows is None else table.data.take(rows)
    if table.levels.intersection(new):
        raise DataError(
            f"{listing(table.levels.intersection(new))} is in the index. Call reset_index() first."
        )
    if rows is not None and not table.levels:
        frame.index = pd.RangeIndex(len(frame))
    for name, values in new.items():
        frame[name] = values
    return frame


@dataclass(frozen=True)
class _Rows:
    table: Table
    dependence: Dependence
    order: Ints
    clusters: list[Hashable]

    def __call__(self, scheme: Draws, k: int) -> Any:
        rows, drawn = self.dependence.expand(scheme.picks(k))
        return _changed(
            self.table, self.order[rows], dict(zip(self.clusters, drawn.groups, strict=False))
        )


@dataclass(frozen=True)
class _Noise:
    table: Table
    outcome: Hashable
    fitted: Floats
    size: Floats  # of each row's noise
    units: Ints  # whose multiplier each row takes

    def __call__(self, scheme: Draws, k: int) -> Any:
        values = self.fitted + self.size * scheme.multipliers(k)[self.units]
        return _changed(self.table, None, {self.outcome: values})


def _noise(
    table: Table,
    dependence: Dependence,
    order: Ints,
    method: str,
    outcome: Hashable,
    fitted: Any,
    sigma: float | None,
) -> _Noise:
    if outcome is None or fitted is None:
        raise ValueError(
            f"method={method!r} needs the name of the `outcome` and its `fitted` values."
        )
    if dependence.lags or len(dependence.groups) > (method == "wild"):
        raise ValueError(
            "The wild bootstrap takes one `cluster` column; the parametric one, none. "
            "Neither takes `hac`."
        )
    given, column = source(fitted, "fitted", "fitted"), table.select([outcome], "outcome")[outcome]
    if len(given) != len(table) or not (
        given.index is None or table.index is None or given.index.equals(table.index)
    ):
        raise DataError(
            "`fitted` must have the data's length and, if it has an index, the same index."
        )
    if columns.is_category(column, outcome):
        raise DataError(f"The outcome {outcome!r} must hold numbers.")
    mean = given.encode(np.arange(len(table))).values[:, 0].copy()
    size = columns.numbers(column) - mean
    if not np.isfinite(size).all():
        raise DataError(
            f"{outcome!r} or `fitted` has missing or infinite values. Drop those rows first."
        )
    if sigma is not None:
        check_between("sigma", sigma, 0)
        if method == "wild":
            raise ValueError("sigma is for method='parametric'.")
    if method == "parametric":
        size = np.full(len(size), sigma or np.sqrt(np.mean(size**2)))
    units = np.empty(len(table), np.int64)
    units[order] = dependence.groups[0] if dependence.dependent else np.arange(len(table))
    return _Noise(table, outcome, mean, size, units)


def _values(answer: Any) -> pd.Series:
    if not isinstance(answer, pd.Series):
        answer = getattr(answer, "params", answer)
    if not isinstance(answer, pd.Series | dict):
        flat = np.ravel(np.asarray(answer, float))
        answer = pd.Series(flat, ["statistic"] if len(flat) == 1 else None)
    return pd.Series(answer, dtype=float)


def _batch(
    statistic: Callable[[Any], Any],
    maker: _Rows | _Noise,
    scheme: Draws,
    names: pd.Index,
    draws: range,
) -> list[tuple[Floats, str]]:
    answers = []
    for k in draws:
        frame, values = maker(scheme, k), np.full(len(names), np.nan)
        try:
            answer = statistic(frame)
            if isinstance(answer, float) and len(names) == 1 and np.isfinite(answer):
                answers.append((np.array([answer]), ""))  # a Series costs more than most statistics
                continue
            answer = _values(answer)
        except (ValueError, ArithmeticError) as error:
            answers.append((values, f"{type(error).__name__}: {error}"))
            continue
        if not answer.index.equals(names):  # say, a category is absent from this draw
            positional = isinstance(names, pd.RangeIndex) or not answer.index.is_unique
            answer = answer * np.nan if positional else answer.reindex(names)
        good = len(answer) == len(names) and np.isfinite(answer).all()
        answers.append(
            (answer.to_numpy(), "") if good else (values, "a value was absent or not finite")
        )
    return answers
