"""Penalties that tie columns together: the group lasso and the fused lasso."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self, Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from econshrink.arrays import Floats, Ints
from econshrink.base.model import read_formula
from econshrink.base.options import Lam
from econshrink.core.design.design import Design
from econshrink.core.design.duplicates import Duplicates
from econshrink.core.design.layout import Layout
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.fused import Fused
from econshrink.core.lasso.penalties import Grouped, Penalty
from econshrink.core.lasso.problems import pose
from econshrink.data.options import Values, by_name, is_named, positions
from econshrink.data.sample import Data, FamilyRoles
from econshrink.errors import DataError

from .model import Penalized, one_or_several
from .path import PathResult
from .result import ShrinkageResult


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

    def __init__(
        self, y: Data, X: Data, *, groups: Data | None = None, **roles: Unpack[FamilyRoles]
    ) -> None:
        super().__init__(y, X, **roles)
        names, terms, given = self.sample.names[1:], self.sample.terms[1:], cast(Any, groups)
        labels = np.fromiter(terms, object)
        if is_named(given, names):
            for where, name in zip(
                positions(given.keys(), names, "groups", terms), given.keys(), strict=True
            ):
                labels[where] = np.fromiter([given[name]], object)
        elif given is not None:
            if np.ndim(given) != 1 or len(given) != len(labels):
                raise DataError(f"`groups` needs a label for each of {len(labels)} columns.")
            labels = np.fromiter(given, object)
        self._groups, (self._codes, found) = labels.tolist(), pd.factorize(labels)
        if (self._codes < 0).any():
            raise DataError("`groups` has missing labels.")
        self._labels: list[Hashable] = found.tolist()

    @classmethod
    def from_formula(
        cls, formula: str, data: Data, *, groups: Data | None = None, **roles: Unpack[FamilyRoles]
    ) -> Self:
        """Build the model from ``"y ~ candidates"`` and a frame. By default a term is a group."""
        return cls(groups=groups, **read_formula(formula, data, roles, "X"))

    def fit(
        self,
        *,
        lam: Lam = "cv",
        l1_ratio: ArrayLike = 0.0,
        penalty_weights: Values | None = None,
        prior_mean: Values | None = None,
    ) -> ShrinkageResult:
        """Estimate the model. `penalty_weights` go by group: by label, or in order of appearance.

        Several values of `l1_ratio` are tuned over. Other options are those of `Lasso.fit`.
        """
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, l1_ratio=l1_ratio)

    def _weights(self, given: Values | None) -> Floats:
        by_group = by_name(given, self._labels, "penalty_weights", 1.0, finite=False)
        return np.asarray(by_group[self._codes])

    def _distinct(self, duplicates: Duplicates, weights: Floats) -> Ints:
        """A copy in another group is no duplicate: that is how groups are made to overlap."""
        usable = np.flatnonzero(duplicates.varies)
        usable = usable[np.argsort(weights[usable], kind="stable")]
        codes = self._codes[usable - 1]
        codes = np.where(np.bincount(codes)[codes] > 1, codes + 1, 0)  # lone columns are all alike
        first = np.unique(codes * len(weights) + duplicates.twin[usable], return_index=True)[1]
        return np.sort(usable[first])

    def _penalties(self, design: Design, base: Penalty, l1_ratio: ArrayLike = 0.0) -> list[Penalty]:
        codes = self._codes[base.columns - 1]
        order = np.argsort(codes, kind="stable")
        return [
            Grouped(
                columns=base.columns[order],
                weights=base.weights[order],
                l1_ratio=mix,
                groups=codes[order],
            )
            for mix in one_or_several("l1_ratio", l1_ratio, 1)
        ]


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
        lam: Lam = "cv",
        lam_fused: ArrayLike | None = None,
        penalty_weights: Values | None = None,
        prior_mean: Values | None = None,
    ) -> ShrinkageResult:
        """Estimate the model.

        `lam_fused` is one value, or several to tune over; by default eight. They are tuned by
        the rule in `lam`, or by cross-validation if that is a number. `prior_mean` must be the
        same for all columns. Other options are those of `Lasso.fit`.
        """
        return self._fit(lam, prior_mean, penalty_weights=penalty_weights, lam_fused=lam_fused)

    def path(
        self, lams: ArrayLike | None = None, *, prior_mean: Values | None = None, **options: Any
    ) -> PathResult:
        """Fit each of `lams` at one `lam_fused`; by default the one that cross-validation picks."""
        if options.get("lam_fused") is None:
            options["lam_fused"] = self.fit(prior_mean=prior_mean, **options).lam_fused
        return super().path(lams, prior_mean=prior_mean, **options)

    def _centred(self, prior_mean: Values | None) -> tuple[Design, Layout]:
        design, layout = super()._centred(prior_mean)
        if len(set(layout.prior[1:])) > 1:
            raise ValueError(
                "`prior_mean` must be the same for all columns, as fusion pulls them together."
            )
        return design, layout

    def _penalties(
        self, design: Design, base: Penalty, lam_fused: ArrayLike | None = None
    ) -> list[Penalty]:
        fused = Fused(columns=base.columns, weights=base.weights, lam_fused=0.0)
        if lam_fused is None:
            lam_fused = fused.fusions(pose(Resample(design), 0, base.columns))
        return [replace(fused, lam_fused=value) for value in one_or_several("lam_fused", lam_fused)]
