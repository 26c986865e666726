"""The covariance of a regression's coefficients, under any dependence among its rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from econshrink.arrays import Floats, Ints, record
from econshrink.core.design.dependence import Dependence, group_sums, two_way
from econshrink.errors import check_choice

from .jackknife import affordable, leave_out
from .regression import Regression

CovType = Literal["HC3", "HC1", "HC0", "nonrobust", "jackknife", "CV1", "CV0", "HAC"]

_ROBUST = ("HC3", "HC1", "HC0", "nonrobust")
_CLUSTERED = ("jackknife", "CV1", "CV0")


@record
class Covariance:
    """A covariance matrix in the data's units, with what a reader must know of it."""

    matrix: Floats
    kind: str
    df: float  # of the t distribution that goes with it
    notes: tuple[str, ...] = ()

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.matrix.diagonal())


def check_cov_type(kind: str | None, dependence: Dependence) -> None:
    """Refuse a covariance that would ignore the dependence that the model declares."""
    if kind is not None:
        clustered, serial = dependence.clustered, dependence.serial
        having = "with" if clustered or serial else "without"
        role = "hac" if serial or (kind == "HAC" and not clustered) else "cluster"
        choices = _CLUSTERED if clustered else ("HAC",) if serial else _ROBUST
        check_choice(f"cov_type, for a model {having} `{role}`,", kind, choices)


def covariance(fit: Regression, kind: str | None) -> Covariance:
    """Estimate the covariance of fit.params; `kind` of None picks the default."""
    dependence, n, notes = fit.design.dependence, fit.design.n, []
    clustered, scores = dependence.clustered, fit.directions * fit.residual
    chosen = kind or ("jackknife" if clustered else "HAC" if dependence.serial else "HC3")
    unit = "cluster" if clustered else "row"
    if chosen in ("HC3", "jackknife") and kind is None and not affordable(fit):
        chosen = "CV1" if clustered else "HC1"
        notes.append(
            f"The covariance is {chosen}: with this many fixed effects, leaving out each "
            f"{unit} in turn would take too long for a default."
        )

    def changes(codes: Ints | None) -> Floats:
        """Where nothing is left to identify a coefficient, Hansen (2022) counts it as zero."""
        falls, unidentified = leave_out(fit, codes)
        if unidentified.any():
            notes.append(
                f"A single {unit} identifies an effect, so its sampling variation cannot be "
                f"estimated. Leaving that {unit} out counts as an estimate of zero."
            )
        return np.where(unidentified, fit.coef[:, None], falls)

    if chosen == "nonrobust":
        matrix = fit.directions @ fit.directions.T
        matrix *= fit.noise or fit.residual @ fit.residual / fit.df
    elif chosen == "HC3":
        falls = changes(None)
        matrix = falls @ falls.T * n / (n - fit.spent)
    elif clustered and chosen != "CV0":
        parts = []
        for way, codes in enumerate(dependence.groups):
            count = codes.max() + 1
            # The intersection is left to CV1, as in MacKinnon, Nielsen and Webb's mixed form.
            if chosen == "jackknife" and way < 2:
                sums, factor = changes(codes), (count - 1) / count * _for_effects(fit, codes)
            else:
                sums, factor = group_sums(scores, codes), count / (count - 1) * (n - 1) / fit.df
            parts.append(factor * sums @ sums.T)
        matrix = parts[0] if len(parts) == 1 else two_way(*parts)
    else:
        matrix = dependence.meat(scores) * (n / fit.df if chosen in ("HC1", "HAC") else 1.0)
    df = dependence.units() - 1 if clustered else fit.df
    if dependence.serial:  # a panel has no more independent pieces than periods
        df = min(df, dependence.units() - 1)
    matrix = matrix * np.outer(fit.units, fit.units)
    return Covariance(matrix=matrix, kind=chosen, df=df, notes=tuple(dict.fromkeys(notes)))


def _for_effects(fit: Regression, codes: Ints) -> float:
    """Effects that cut across clusters shrink residuals, which leaving one out does not undo."""
    effects, n = fit.source.effects, fit.source.n
    if effects is None or not fit.on_residuals:
        return 1.0
    nested = effects.codes[effects.nested_in(codes)]
    return (n - (replace(effects, codes=nested).rank if len(nested) else 0)) / (n - effects.rank)


def effective_clusters(fit: Regression) -> float:
    """The inverse Herfindahl index of the clusters' shares in the targets' variation.

    This is the G* of Carter, Schnepel and Steigerwald (2017) at zero correlation within
    clusters, for the least favourable target and way of clustering.
    """
    if not fit.design.dependence.clustered:
        return np.inf
    shares = [group_sums(fit.directions**2, codes) for codes in fit.design.dependence.groups[:2]]
    return float(min((s.sum(axis=1) ** 2 / (s**2).sum(axis=1)).min() for s in shares))


def median_rule(fits: Sequence[Regression], kind: str | None) -> Covariance:
    """Combine repeated splits (Chernozhukov and others, 2018, section 3.4).

    The estimate is the median. Its variance is the median of each split's own plus its squared
    distance from that estimate; correlations are those of the mean of the same matrices.
    """
    each = [covariance(fit, kind) for fit in fits]
    if len(each) == 1:
        return each[0]
    gaps = np.array([fit.params for fit in fits])
    gaps -= np.median(gaps, axis=0)
    matrices = np.array([c.matrix for c in each]) + gaps[:, :, None] * gaps[:, None]
    errors = np.sqrt(np.median(matrices.diagonal(axis1=1, axis2=2), axis=0))
    return replace(each[0], matrix=with_errors(matrices.mean(axis=0), errors))


def with_errors(matrix: Floats, errors: Floats) -> Floats:
    """The covariance that has the correlations of `matrix` and these standard errors."""
    ratio = errors / np.sqrt(matrix.diagonal())
    return np.asarray(matrix * ratio * ratio[:, None])
