"""Least squares for a few coefficients of interest, net of controls, and its covariance."""

from dataclasses import dataclass

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.dependence import Dependence, group_sums, two_way
from econshrink.core.design.design import Design
from econshrink.core.design.standardize import orthonormal
from econshrink.errors import check_choice

_ROBUST = ("HC3", "HC1", "HC0", "nonrobust")
_CLUSTERED = ("jackknife", "CV1", "CV0")
_MOST_DUMMIES = 1000
_MOST_REFIT_VALUES = 3e8  # values that the default may absorb again, over all left-out clusters
_RIDGE = 1e-11


@dataclass(frozen=True, eq=False)
class Regression:
    """A fit of design.values[outcome] on the targets and controls, in the design's units."""

    design: Design
    outcome: int
    targets: Ints
    controls: Ints | None  # None if the fit is not OLS, and so cannot be redone as that
    coef: Floats
    directions: Floats  # coef = directions @ outcome
    residual: Floats
    basis: Floats  # orthonormal, spanning the controls and the targets
    spent: int = 0  # further parameters, whose leverage is not known row by row
    noise: float | None = None  # the residual's variance, if a likelihood fixes it

    @property
    def df(self) -> int:
        return self.design.n - self.design.absorbed - len(self.basis) - self.spent

    @property
    def units(self) -> Floats:
        """What converts coef to the data's units."""
        return np.asarray(self.design.scale[self.outcome] / self.design.scale[self.targets])

    @property
    def influence(self) -> Floats:
        """Each row's first-order effect on each coefficient, in the data's units."""
        return self.directions * self.units[:, None] * self.residual


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance matrix in the data's units, with what a reader must know of it."""

    matrix: Floats
    kind: str
    df: float  # of the t distribution that goes with it
    notes: tuple[str, ...] = ()


def regress(
    design: Design, outcome: int, targets: Ints, controls: Ints, basis: Floats | None = None
) -> Regression:
    """Run OLS by Gram-Schmidt, unless its basis is given. The controls must not span a target."""
    values = design.values
    if basis is None:
        basis = orthonormal(values[np.concatenate([controls, targets])])[0]
    own = basis[len(basis) - len(targets) :]
    directions = np.linalg.inv(own @ values[targets].T) @ own
    residual = values[outcome] - basis @ values[outcome] @ basis
    coef = directions @ values[outcome]
    return Regression(design, outcome, targets, controls, coef, directions, residual, basis)


def check_cov_type(kind: str | None, dependence: Dependence) -> None:
    """Refuse a covariance that would ignore the dependence that the model declares."""
    if kind is not None:
        clustered, serial = len(dependence.groups) > 0, dependence.lags > 0
        having = "with" if clustered or serial else "without"
        role = "hac" if serial or (kind == "HAC" and not clustered) else "cluster"
        choices = _CLUSTERED if clustered else ("HAC",) if serial else _ROBUST
        check_choice(f"cov_type, for a model {having} `{role}`,", kind, choices)


def covariance(fit: Regression, kind: str | None) -> Covariance:
    """Estimate the covariance of fit.coef; `kind` of None picks the default."""
    design, dependence, notes = fit.design, fit.design.dependence, []
    clustered, n = len(dependence.groups) > 0, design.n
    chosen = kind or ("jackknife" if clustered else "HAC" if dependence.lags else "HC3")
    scores = fit.directions * fit.residual
    if chosen in ("HC3", "jackknife") and kind is None and not _affordable(fit):
        chosen = "CV1" if clustered else "HC1"
        notes.append(
            f"The covariance is {chosen}: with this many fixed effects, leaving out each "
            f"{'cluster' if clustered else 'row'} in turn would take too long for a default."
        )

    if chosen == "nonrobust":
        matrix = fit.directions @ fit.directions.T
        matrix *= fit.noise or fit.residual @ fit.residual / fit.df
    elif chosen == "HC3":
        changes = _leave_out(fit, None, notes)
        matrix = changes @ changes.T * n / (n - fit.spent)
    elif clustered and chosen != "CV0":
        parts = []
        for way, codes in enumerate(dependence.groups):
            count = codes.max() + 1
            # The intersection is left to CV1, as in MacKinnon, Nielsen and Webb's mixed form.
            if chosen == "jackknife" and way < 2:
                sums, factor = _leave_out(fit, codes, notes), (count - 1) / count
            else:
                sums, factor = group_sums(scores, codes), count / (count - 1) * (n - 1) / fit.df
            parts.append(factor * sums @ sums.T)
        matrix = parts[0] if len(parts) == 1 else two_way(*parts)
    else:
        matrix = dependence.meat(scores) * (n / fit.df if chosen in ("HC1", "HAC") else 1.0)
    df = dependence.units() - 1 if clustered else fit.df
    units = fit.units
    return Covariance(matrix * units * units[:, None], chosen, df, tuple(dict.fromkeys(notes)))


def effective_clusters(fit: Regression) -> float:
    """The inverse Herfindahl index of the clusters' shares in the targets' variation.

    This is the G* of Carter, Schnepel and Steigerwald (2017) at zero correlation within
    clusters, for the least favourable target and way of clustering.
    """
    if not len(fit.design.dependence.groups):
        return np.inf
    shares = [group_sums(fit.directions**2, codes) for codes in fit.design.dependence.groups[:2]]
    return float(min((s.sum(axis=1) ** 2 / (s**2).sum(axis=1)).min() for s in shares))


def _inner(design: Design, codes: Ints | None) -> Flags:
    """The effects that need no dummies: those nested in the clusters, or else the largest."""
    assert design.effects
    if codes is not None:
        return design.effects.nested_in(codes)
    return np.equal(np.arange(len(design.effects.levels)), design.effects.levels.argmax())


def _affordable(fit: Regression) -> bool:
    design, effects = fit.design, fit.design.effects
    if effects is None:
        return True
    for codes in list(design.dependence.groups[:2]) or [None]:
        refits = design.n if codes is None else codes.max() + 1
        values = refits * design.n * (len(fit.basis) + len(design.basis) + 1)
        if (values > _MOST_REFIT_VALUES or fit.controls is None) and not effects.few(
            _inner(design, codes), _MOST_DUMMIES
        ):
            return False
    return True


def _leave_out(fit: Regression, codes: Ints | None, notes: list[str]) -> Floats:
    """How far the coefficients fall when each cluster, or row, is left out.

    For cluster g that is directions_g (I - H_gg)^-1 residual_g, with H the hat matrix of all
    columns whose estimates change. A tiny ridge passes over controls that only g identifies.
    """
    design, effects = fit.design, fit.design.effects
    bases, leverage = [design.basis, fit.basis], 0.0
    if effects:
        inner = _inner(design, codes)
        if not effects.few(inner, _MOST_DUMMIES):
            return _refit(fit, np.arange(design.n) if codes is None else codes)
        bases.append(orthonormal(effects.dummies(inner, design.weights))[0])
        if codes is None:
            level = effects.codes[inner][0]
            leverage = design.weights / np.bincount(level, design.weights)[level]
    if codes is None:
        leverage += sum(np.einsum("ij,ij->j", basis, basis) for basis in bases)
        free = np.maximum(1 - leverage, 0) + _RIDGE
        changes, lost = fit.directions * (fit.residual / free), fit.directions**2 / free
    else:
        changes, lost = _leave_clusters_out(fit, bases, codes)
    # Where nothing is left to identify a coefficient, Hansen (2022) counts it as zero.
    unidentified = lost * _RIDGE > 1e-3 * np.square(fit.directions).sum(axis=1, keepdims=True)
    if unidentified.any():
        unit = "row" if codes is None else "cluster"
        notes.append(
            f"A single {unit} identifies an effect, so its sampling variation cannot be "
            f"estimated. Leaving that {unit} out counts as an estimate of zero."
        )
    return np.where(unidentified, fit.coef[:, None], changes)


def _leave_clusters_out(fit: Regression, bases: list[Floats], codes: Ints) -> tuple[Floats, Floats]:
    """Return directions_g (I - H_gg)^-1 times residual_g, and times directions_g itself."""
    sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
    starts, k = np.cumsum(sizes) - sizes, sum(map(len, bases))
    parts = [*bases, fit.residual[None], fit.directions]
    changes, lost = np.empty((2, len(fit.coef), len(sizes)))
    for size in np.unique(sizes):
        same = np.flatnonzero(sizes == size)
        for part in np.array_split(same, min(len(same), 1 + len(same) * size * k // 50_000)):
            rows = order[starts[part, None] + np.arange(size)]
            local = (
                np.concatenate([each.take(rows, axis=1) for each in parts])
                .transpose(1, 2, 0)
                .copy()
            )
            q, right = local[:, :, :k], local[:, :, k:]
            if size <= k:
                solved = np.linalg.solve((1 + _RIDGE) * np.eye(size) - q @ q.mT, right)
            else:  # Woodbury's identity keeps the system small
                inner = np.linalg.solve((1 + _RIDGE) * np.eye(k) - q.mT @ q, q.mT @ right)
                solved = right + q @ inner
            changes[:, part] = np.einsum("git,gi->tg", right[:, :, 1:], solved[:, :, 0])
            lost[:, part] = np.einsum("git,git->tg", right[:, :, 1:], solved[:, :, 1:])
    return changes, lost


def _refit(fit: Regression, codes: Ints) -> Floats:
    """Leave each cluster out by absorbing the effects again."""
    if fit.controls is None:
        raise ValueError("There are too many fixed effects for this cov_type. Use 'CV1' or 'HC1'.")
    count = len(fit.targets)
    small = fit.design.only(np.r_[fit.outcome, fit.targets, fit.controls])
    changes = np.tile(fit.coef[:, None], codes.max() + 1)
    for g in range(codes.max() + 1):
        rows = np.flatnonzero(codes != g)
        rest = small.take(rows, Dependence(len(rows)))
        if rest.scale[1 : count + 1].all():
            again = regress(rest, 0, np.arange(1, count + 1), np.arange(count + 1, len(rest.scale)))
            changes[:, g] -= again.coef * again.units / fit.units
    return changes
