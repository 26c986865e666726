"""Builds a dictionary of candidate controls from a few variables."""

from collections.abc import Hashable, Sequence

import pandas as pd

from .expansion import Expansion, Options
from .frames import Table, as_frame
from .sample import Data


def expand(
    data: Data,
    columns: Sequence[Hashable] | None = None,
    *,
    degree: int = 2,
    interactions: int = 2,
    splines: int = 0,
    missing: bool = False,
    unit: Hashable | None = None,
    time: Hashable | None = None,
    lags: int = 0,
    initial: bool = False,
    means: bool = False,
    trends: int = 0,
    like: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return the variables with their powers, products and other transforms.

    Numbers are centred before they are multiplied. A raw variable and its raw square are so
    alike that the lasso misses a U shape that needs both. Dummies stay zero or one.

    Parameters
    ----------
    data : frame
    columns : list of names, optional
        The variables; by default all but `unit` and `time`. A category, or a column written
        ``"C(name)"``, becomes a dummy for each level.
    degree : int
        The highest power of each variable: ``age^2``.
    interactions : int
        The most variables in one product: ``age:income``. With 1 there are none.
    splines : int
        Knots, at equally spaced quantiles, of a linear spline in each variable: ``(age-40)+``.
    missing : bool
        Fill missing values with the mean (zero for a dummy), and add ``age_missing``. Otherwise
        they stay missing, and a model drops their rows.
    unit, time : names
        A panel's identifiers, for the options below; by default those of a dated or (unit, time)
        index. Without `unit`, one time series.
    lags : int
        Values one to `lags` periods back, missing where that period is: ``L1.age``.
    initial, means : bool
        Each unit's first observed value and its mean: ``age_initial``, ``age_mean``.
    trends : int
        Multiply those by time up to this power: ``age_mean:t^2``.
    like : DataFrame, optional
        An earlier result of `expand`. Its columns are built for these rows, with its options,
        levels, centres and knots, as a prediction needs.

    Returns
    -------
    DataFrame
        It has the index of `data`. Constant and duplicate columns are left out, and
        ``attrs["dropped"]`` gives the reason for each.

    Examples
    --------
    >>> import pandas as pd, econshrink as es
    >>> people = pd.DataFrame({"age": [25, 31, 40, 58, 47], "union": [0, 1, 1, 0, 0]})
    >>> list(es.expand(people))
    ['age', 'union', 'age^2', 'age:union']
    >>> es.expand(people[:1], like=es.expand(people)).round(1)
        age  union  age^2  age:union
    0  25.0    0.0  231.0        0.0
    """
    columns = [columns] if isinstance(columns, str) else columns
    names = None if columns is None else list(columns)
    options = Options(
        names, degree, interactions, splines, missing, unit, time, lags, initial, means, trends
    )
    frame, _, index = as_frame(data, "data", "x")
    recipe = Expansion(options) if like is None else Expansion.of(like, options)
    return recipe.build(Table(frame), index)
