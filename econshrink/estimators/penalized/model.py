"""The penalized regressions. Each names its penalty and its options; `Penalized` does the rest."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.core.lasso import penalties, ridge
from econshrink.core.lasso.fused import Fused
from econshrink.core.lasso.penalties import Penalty
from econshrink.core.lasso.problems import pose
from econshrink.engine.lassos import Fits
from econshrink.errors import DataError, check_between, listing

from .base import Penalized
from .method import Layout
from .path import PathResult
from .result import ShrinkageResult, Solution


def _each(option: str, given: Any, high: float = np.inf) -> list[float]:
    """Read one value, or several to tune over."""
    values = list(given) if np.ndim(given) and len(given) else [given]
    for value in values:
        check_between(option, value, 0, high, closed=True)
    return [float(value) for value in values]


class Lasso(Penalized):
    """The lasso: minimize ``RSS/(2n) + lam * sum f_j |t_j|`` (Tibshirani, 1996).

    Here ``t_j = s_j (b_j - prior_mean_j)``, where ``s_j`` is column j's standard deviation, so
    nothing needs normalizing. ``f_j`` is its penalty weight.

    Parameters
    ----------
    y, X : array_like
        The outcome, and the candidate columns.
    family : {"gaussian", "binomial", "poisson"}
        The last two put minus the mean log-likelihood in place of ``RSS/(2n)``.
    offset : array_like, optional
        Added to a likelihood's index: the log of exposure, say.
    **roles
        `always`, `absorb`, `cluster`, `weights`, `hac`, `intercept` and `drop_singletons`,
        as for `DoubleSelection`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 500))
    >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(200)
    >>> es.Lasso(y, X).fit().selected
    ['x1', 'x2']
    """

    _title, _has_plugin, _takes_sparse = "Lasso", True, True

    def fit(
        self, *, lam: Any = "plugin", penalty_weights: Any = None, prior_mean: Any = None
    ) -> ShrinkageResult:
        """Estimate the model.

        Parameters
        ----------
        lam : float, str or rule
            The penalty level, or what sets it: "plugin", "cv", "aic", "aicc", "bic", "ebic", or a
            `PlugIn`, `CV`, `HoldOut`, `Rolling` or `InformationCriterion`.
        penalty_weights : array_like or mapping, optional
            The ``f_j``, by position or by name (one for the rest). Zero leaves a column
            unpenalized, and infinity leaves it out. They multiply a plug-in rule's loadings.
        prior_mean : array_like or mapping, optional
            What each coefficient is shrunk toward, in the data's units (zero for the rest).
        """
        return self._fit_lasso(lam, prior_mean, penalty_weights, False)


class SqrtLasso(Penalized):
    """The square-root lasso: minimize ``sqrt(RSS/n) + lam * sum f_j |t_j|``.

    Its penalty level needs no estimate of the noise (Belloni, Chernozhukov and Wang, 2011).
    Arguments and notation are those of `Lasso`, for least squares only.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 20))
    >>> es.SqrtLasso(X[:, 0] + X[:, 1], X).fit().post_params.round(8).tolist()[1:4]
    [1.0, 1.0, 0.0]
    """

    _title, _has_plugin, _families = "Square-root lasso", True, ("gaussian",)

    def fit(
        self, *, lam: Any = "plugin", penalty_weights: Any = None, prior_mean: Any = None
    ) -> ShrinkageResult:
        """Estimate the model. The options are those of `Lasso.fit`."""
        return self._fit_lasso(lam, prior_mean, penalty_weights, True)

    def _penalties(self, design: Design, base: Penalty) -> list[Penalty]:
        return [replace(base, root=True)]


class Ridge(Penalized):
    """Ridge regression: minimize ``RSS/(2n) + lam/2 * sum f_j t_j^2`` (Hoerl and Kennard, 1970).

    Arguments and notation are those of `Lasso`.

    Examples
    --------
    >>> import econshrink as es
    >>> float(es.Ridge([0, 2, 1, 3], [0, 0, 1, 1]).fit(lam=1).params["x1"].round(6))
    0.5
    """

    _title = "Ridge"

    def fit(
        self, *, lam: Any = "cv", penalty_weights: Any = None, prior_mean: Any = None
    ) -> ShrinkageResult:
        """Estimate the model. Besides the options of `Lasso.fit`, lam may be "loo".

        That is exact leave-one-out validation, at no more cost than one path.
        """
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights)

    def _penalties(self, design: Design, base: Penalty) -> list[Penalty]:
        return [ridge.Ridge(base.columns, base.weights, 0.0)]


class ElasticNet(Penalized):
    """The elastic net (Zou and Hastie, 2005), scaled as in glmnet.

    It minimizes ``RSS/(2n) + lam * sum f_j (a |t_j| + (1 - a) t_j^2 / (2 s_y))``, with ``a`` the
    `l1_ratio` and ``s_y`` the outcome's standard deviation (one, for a likelihood). Arguments and
    notation are those of `Lasso`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 21))
    >>> es.ElasticNet(X[:, 0] + X[:, 1], X[:, 1:]).fit(lam=0.6).selected
    ['x1']
    """

    _title = "Elastic net"

    def fit(
        self,
        *,
        lam: Any = "cv",
        l1_ratio: Any = 0.5,
        penalty_weights: Any = None,
        prior_mean: Any = None,
    ) -> ShrinkageResult:
        """Estimate the model. Several values of `l1_ratio` are tuned over; else see `Lasso.fit`."""
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, l1_ratio=l1_ratio)

    def _penalties(self, design: Design, base: Penalty, l1_ratio: Any = 0.5) -> list[Penalty]:
        return [
            penalties.ElasticNet(base.columns, base.weights, mix, outcome_scale=base.outcome_scale)
            for mix in _each("l1_ratio", l1_ratio, 1)
        ]


class AdaptiveLasso(Penalized):
    """The lasso with ``f_j = 1 / |first estimate of t_j / s_y|^gamma`` (Zou, 2006).

    The first estimate is OLS (for a likelihood, ridge at 1/n) or, if the candidates outnumber
    half of the rows, ridge at p/n. It is redone in every fold and draw. Arguments and notation
    are those of `Lasso`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((200, 21))
    >>> es.AdaptiveLasso(X[:, 0] + X[:, 1], X[:, 1:]).fit(lam="ebic").selected
    ['x1']
    """

    _title = "Adaptive lasso"

    def fit(
        self,
        *,
        lam: Any = "cv",
        gamma: float = 1.0,
        penalty_weights: Any = None,
        prior_mean: Any = None,
    ) -> ShrinkageResult:
        """Estimate the model. A column's `penalty_weights` replaces its adaptive weight."""
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, gamma=gamma)

    def _weights(self, given: Any) -> Floats:
        return self._by_column(given, "penalty_weights", np.nan)

    def _penalties(self, design: Design, base: Penalty, gamma: float = 1.0) -> list[Penalty]:
        check_between("gamma", gamma, 0, 10)
        return [ridge.Adaptive(base.columns, base.weights, gamma=gamma)]


class GroupLasso(Penalized):
    """The group lasso (Yuan and Lin, 2006), and the sparse group lasso (Simon and others, 2013).

    The penalty is ``lam * ((1 - a) sum_g f_g sqrt(size_g) norm(t_g) + a sum |t_j|)``, with ``a``
    the `l1_ratio`. Other arguments and notation are those of `Lasso`.

    Parameters
    ----------
    groups : array_like or mapping, optional
        A label for each column, or labels by name. Otherwise a formula's term, such as a
        categorical with all its dummies, is a group, and any other column is one alone.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((100, 5))
    >>> es.GroupLasso(X[:, 0] + X[:, 1], X[:, 1:], groups=list("aabb")).fit(lam=0.3).selected
    ['x1', 'x2']
    """

    _title = "Group lasso"

    def __init__(self, y: Any, X: Any, *, groups: Any = None, **roles: Any) -> None:
        super().__init__(y, X, **roles)
        labels = list(self.sample.terms)
        if isinstance(groups, Mapping) or (
            isinstance(groups, pd.Series) and not isinstance(groups.index, pd.RangeIndex)
        ):
            places = self.sample.positions(groups.keys(), "X", "groups")
            for where, (_, label) in zip(places, groups.items(), strict=True):
                for j in where:
                    labels[j] = label
        elif groups is not None:
            if np.ndim(groups) != 1 or len(groups) != len(labels) - 1:
                raise DataError(f"`groups` needs a label for each of {len(labels) - 1} columns.")
            labels[1:] = groups
        self._codes, found = pd.factorize(pd.Series(labels[1:], dtype=object))
        if (self._codes < 0).any():
            raise DataError("`groups` has missing labels.")
        self._labels: list[Hashable] = found.tolist()

    def fit(
        self,
        *,
        lam: Any = "cv",
        l1_ratio: Any = 0.0,
        penalty_weights: Any = None,
        prior_mean: Any = None,
    ) -> ShrinkageResult:
        """Estimate the model. `penalty_weights` go by group: by label, or in order of appearance.

        Several values of `l1_ratio` are tuned over. Other options are those of `Lasso.fit`.
        """
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, l1_ratio=l1_ratio)

    def _weights(self, given: Any) -> Floats:
        if isinstance(given, Mapping | pd.Series):
            if unknown := [label for label, _ in given.items() if label not in self._labels]:
                raise DataError(
                    f"`penalty_weights` names {listing(unknown)}, not among the groups."
                )
            given = [dict(given.items()).get(label, 1.0) for label in self._labels]
        if np.ndim(given) and len(given) != len(self._labels):
            raise DataError(
                f"`penalty_weights` has {len(given)} values for {len(self._labels)} groups."
            )
        return super()._weights(np.asarray(given)[self._codes] if np.ndim(given) else given)

    def _distinct(self, found: Fits, weights: Floats) -> Ints:
        """A copy in another group is no duplicate: that is how groups are made to overlap."""
        usable = np.flatnonzero((found.scale > 0) & (weights < np.inf))
        usable = usable[np.argsort(weights[usable], kind="stable")]
        codes = self._codes[usable - 1]
        codes = np.where(np.bincount(codes)[codes] > 1, codes + 1, 0)  # lone columns are all alike
        first = np.unique(codes * len(weights) + found.twin[usable], return_index=True)[1]
        return np.sort(usable[first])

    def _penalties(self, design: Design, base: Penalty, l1_ratio: Any = 0.0) -> list[Penalty]:
        codes = self._codes[base.columns - 1]
        order = np.argsort(codes, kind="stable")
        return [
            penalties.Grouped(base.columns[order], base.weights[order], mix, groups=codes[order])
            for mix in _each("l1_ratio", l1_ratio, 1)
        ]

    def _result(
        self, pipeline: Any, design: Design, layout: Layout, solution: Solution
    ) -> ShrinkageResult:
        groups = [self._labels[code] for code in self._codes]
        return super()._result(pipeline, design, layout, replace(solution, groups=groups))


class FusedLasso(Penalized):
    """The fused lasso, for columns in a natural order (Tibshirani and others, 2005).

    The penalty is ``lam * sum f_j |t_j| + lam_fused * sum |b_(j+1) - b_j|``. Neighbours are
    compared in the data's units, where "equal" has a meaning. The columns on either side of a
    dropped one become neighbours. Arguments and notation are those of `Lasso`, for least squares.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> X = np.random.default_rng(0).standard_normal((200, 7))
    >>> fit = es.FusedLasso(X[:, :4].sum(axis=1), X[:, 1:]).fit(lam=0.1, lam_fused=0.2)
    >>> fit.params[["x1", "x2", "x3"]].round(10).nunique()
    1
    """

    _title, _families = "Fused lasso", ("gaussian",)

    def fit(
        self,
        *,
        lam: Any = "cv",
        lam_fused: Any = None,
        penalty_weights: Any = None,
        prior_mean: Any = None,
    ) -> ShrinkageResult:
        """Estimate the model.

        `lam_fused` is one value, or several to tune over; by default eight. They are tuned by
        the rule in `lam`, or by cross-validation if that is a number. `prior_mean` must be the
        same for all columns. Other options are those of `Lasso.fit`.
        """
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, lam_fused=lam_fused)

    def path(self, lams: Any = None, *, prior_mean: Any = None, **options: Any) -> PathResult:
        """Fit each of `lams` at one `lam_fused`; by default the one that cross-validation picks."""
        if options.get("lam_fused") is None:
            options["lam_fused"] = self.fit(prior_mean=prior_mean, **options).lam_fused
        return super().path(lams, prior_mean=prior_mean, **options)

    def _centred(self, prior_mean: Any) -> tuple[Design, Layout]:
        design, layout = super()._centred(prior_mean)
        if len(set(layout.prior[1:])) > 1:
            raise ValueError(
                "`prior_mean` must be the same for all columns, as fusion pulls them together."
            )
        return design, layout

    def _penalties(self, design: Design, base: Penalty, lam_fused: Any = None) -> list[Penalty]:
        fused = Fused(base.columns, base.weights, lam_fused=0.0)
        if lam_fused is None:
            lam_fused = fused.fusions(pose(Resample(design), 0, base.columns))
        return [replace(fused, lam_fused=value) for value in _each("lam_fused", lam_fused)]
