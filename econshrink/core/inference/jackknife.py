"""How a regression's coefficients move when each row, or each cluster, is left out."""

from contextlib import suppress

import numpy as np

from econshrink.arrays import Flags, Floats, Ints
from econshrink.core.design.dependence import Dependence, group_sums
from econshrink.core.design.design import OUTCOME, Design
from econshrink.core.design.rank import NEGLIGIBLE, orthonormal, squares
from econshrink.core.design.resample import CROWDED, Resample
from econshrink.errors import NoEstimate

from .regression import Regression, regress

_MOST_DUMMIES = 1000  # of the fixed effects that are written out, to get their leverage
_MOST_REFIT_VALUES = 3e8  # values that the default may absorb again, over all left-out clusters
_RIDGE = NEGLIGIBLE  # passes over controls that only the part left out identifies
_LOST = 1e-3  # share of a coefficient's direction that only the ridge holds, if it is unidentified
_DOMINANT = 0.4  # of a target's variation: a part that identifies it alone has about half, or more
_BLOCK = 50_000  # values solved for at once, which keeps them in the cache


def _inner(design: Design, codes: Ints | None) -> Flags:
    """The effects that need no dummies: those nested in the clusters, or else the largest."""
    assert design.effects
    if codes is not None:
        return design.effects.nested_in(codes)
    return np.equal(np.arange(len(design.effects.levels)), design.effects.levels.argmax())


def affordable(fit: Regression) -> bool:
    """Whether leaving each part out is quick enough for a default."""
    design, effects = fit.design, fit.design.effects
    if effects is None:
        return True
    for codes in list(design.dependence.groups[:2]) or [None]:
        refits = design.n if codes is None else codes.max() + 1
        values = refits * design.n * (fit.rank + len(design.basis) + 1)
        if (values > _MOST_REFIT_VALUES or fit.controls is None) and not effects.few(
            _inner(design, codes), _MOST_DUMMIES
        ):
            return False
    return True


def leave_out(fit: Regression, codes: Ints | None) -> tuple[Floats, Flags]:
    """How far each coefficient falls without each cluster or row, and where it is then unknown.

    A regression on residuals or scores cannot tell that one part alone identifies an effect, since
    those are never exactly zero elsewhere. So that is asked of OLS on the same columns.
    """
    falls, unidentified = _by_leverage(fit, codes)
    if fit.controls is None and len(suspects := _suspects(fit, codes)):
        targets, whole = fit.targets[suspects], Resample(fit.source)
        others = np.setdiff1d([*fit.targets, *fit.adjusted_for], targets)
        fits = []
        with suppress(NoEstimate):
            if len(others) + len(targets) <= CROWDED * fit.source.n:
                fits = [regress(whole, targets, others)]
        if not fits:
            with suppress(NoEstimate):
                fits = [regress(whole, one, others[:0]) for one in targets[:, None]]
        if fits and all(map(affordable, fits)):
            unidentified[suspects] |= np.vstack([_by_leverage(ols, codes)[1] for ols in fits])
    return falls, unidentified


def _suspects(fit: Regression, codes: Ints | None) -> Ints:
    """The targets whose variation, as given or as the fit uses it, lies much in one part."""
    shares = np.vstack([fit.source.values[fit.targets], fit.directions]) ** 2
    shares = shares if codes is None else group_sums(shares, codes)
    dominated = shares.max(axis=1) > _DOMINANT * shares.sum(axis=1)
    return np.flatnonzero(dominated.reshape(2, -1).any(axis=0))


def _by_leverage(fit: Regression, codes: Ints | None) -> tuple[Floats, Flags]:
    """For cluster g the fall is directions_g (I - H_gg)^-1 residual_g.

    H is the hat matrix of all columns whose estimates change.
    """
    design, effects = fit.design, fit.design.effects
    bases, leverage = [design.basis, *fit.bases], np.zeros(design.n)
    if effects:
        inner = _inner(design, codes)
        if not effects.few(inner, _MOST_DUMMIES):
            return _refit(fit, np.arange(design.n) if codes is None else codes)
        bases.append(orthonormal(effects.dummies(inner, design.weights))[0])
        if codes is None:
            level = effects.codes[inner][0]
            leverage = design.weights / np.bincount(level, design.weights)[level]
    if codes is None:
        leverage += sum(squares(basis.T) for basis in bases)
        free = np.maximum(1 - leverage, 0) + _RIDGE
        changes, lost = fit.directions * (fit.residual / free), fit.directions**2 / free
    else:
        changes, lost = _leave_clusters_out(fit, bases, codes)
    return changes, lost * _RIDGE > _LOST * squares(fit.directions)[:, None]


def _leave_clusters_out(fit: Regression, bases: list[Floats], codes: Ints) -> tuple[Floats, Floats]:
    """Return directions_g (I - H_gg)^-1 times residual_g, and times directions_g itself."""
    sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
    starts, k = np.cumsum(sizes) - sizes, sum(map(len, bases))
    parts = [*bases, fit.residual[None], fit.directions]
    changes, lost = np.empty((2, len(fit.coef), len(sizes)))
    for size in np.unique(sizes):
        same = np.flatnonzero(sizes == size)
        for part in np.array_split(same, min(len(same), 1 + len(same) * size * k // _BLOCK)):
            rows = order[starts[part, None] + np.arange(size)]
            local = np.concatenate([each.take(rows, axis=1) for each in parts])
            local = local.transpose(1, 2, 0).copy()
            q, right = local[:, :, :k], local[:, :, k:]
            if size <= k:
                solved = np.linalg.solve((1 + _RIDGE) * np.eye(size) - q @ q.mT, right)
            else:  # Woodbury's identity keeps the system small
                inner = np.linalg.solve((1 + _RIDGE) * np.eye(k) - q.mT @ q, q.mT @ right)
                solved = right + q @ inner
            changes[:, part] = np.einsum("git,gi->tg", right[:, :, 1:], solved[:, :, 0])
            lost[:, part] = np.einsum("git,git->tg", right[:, :, 1:], solved[:, :, 1:])
    return changes, lost


def _refit(fit: Regression, codes: Ints) -> tuple[Floats, Flags]:
    """Leave each cluster out by absorbing the effects again."""
    if fit.controls is None:
        raise ValueError("There are too many fixed effects for this cov_type. Use 'CV1' or 'HC1'.")
    small = fit.design.only(np.r_[OUTCOME, fit.targets, fit.controls])
    targets, controls = np.split(np.arange(1, len(small.scale)), [len(fit.targets)])
    changes = np.full((len(targets), codes.max() + 1), np.nan)
    for g in range(codes.max() + 1):
        rows = np.flatnonzero(codes != g)
        with suppress(NoEstimate):
            again = regress(Resample(small.take(rows, Dependence(n=len(rows)))), targets, controls)
            changes[:, g] = (fit.params - again.params) / fit.units
    return changes, np.isnan(changes)
