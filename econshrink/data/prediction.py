"""Linear predictions, for the sample's own rows or for new data."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Floats, Ints
from econshrink.core.design.design import OUTCOME
from econshrink.errors import DataError, listing

from .frames import Table, as_frame
from .labels import labels
from .sample import Sample


def predict(
    sample: Sample, params: Floats, reported: Ints, X: Any, always: Any, absorb: Any, offset: Any
) -> Any:
    """Apply `params`: those of the unpenalized columns, then those of the `reported` variables.

    For new data without fixed effects, params may have a column for each of several fits.
    """
    k, coef = len(sample.unpenalized), _by_variable(sample, params, reported)
    for role, given in ("always", always), ("absorb", absorb), ("offset", offset):
        if given is not None and (X is None or role not in (*sample.recipes, *sample.role_names)):
            raise ValueError(f"`{role}` needs new X, and a model that was fitted with `{role}`.")
    if X is None:
        own = sample.by_row(sample.design.predicted(sample.outcome, params[:k], coef))
        return own.to_numpy(copy=True) if sample.rows.index is None else own

    sample.centring.check_attrs(X)
    new = {"X": (X, coef[sample.columns("X")])}
    if "always" in sample.recipes:
        new["always"] = _or_within(always, X, sample, "always"), params[int(sample.intercept) : k]
    values = _combine(sample, new)
    if sample.intercept:
        values += params[0]
    if sample.prepared.effects is not None:
        own = sample.design.outcome_effects(sample.prepared.effects[OUTCOME], params[:k], coef)
        effects = own - np.r_[coef, params[:k]] @ sample.prepared.effects
        values += _same_length(_effects(sample, effects, X, absorb), values, "absorb")
    if "offset" in sample.recipes:
        given = _or_within(offset, X, sample, "offset")
        extra = sample.recipes["offset"].build(given, "offset", np.ones(1, bool))
        values += _same_length(extra if values.ndim > 1 else extra[:, 0], values, "offset")
    values = sample.design.family.mean(values)
    indexed = pd.Series if values.ndim == 1 else pd.DataFrame
    return indexed(values, X.index) if isinstance(X, pd.DataFrame | pd.Series) else values


def _by_variable(sample: Sample, params: Floats, reported: Ints) -> Floats:
    coef = np.zeros((len(sample.names), *params.shape[1:]))
    coef[reported] = params[len(sample.unpenalized) :]
    return coef


def own_index(sample: Sample, params: Floats, reported: Ints) -> Floats:
    """Apply any `params` to the design's rows, up to fixed effects and without any offset."""
    coef = _by_variable(sample, params, reported)
    return sample.design.index(params[: len(sample.unpenalized)], coef)


def _combine(sample: Sample, new: dict[str, tuple[Any, Floats]]) -> Floats:
    """Add up each role's new columns times their coefficients. Those with zero may have gaps."""
    used = np.concatenate([np.atleast_2d(coef.T != 0).any(axis=0) for _, coef in new.values()])
    products, needed = sample.centring.products(used), used.copy()
    needed[[j for powers in products.values() for j in powers]] = True
    parts, columns, first = list[Floats](), dict[int, Floats](), 0
    for role, (given, coef) in new.items():
        own, built = used[first : first + len(coef)], needed[first : first + len(coef)]
        values = sample.recipes[role].build(given, role, own)
        part = np.asarray(values @ coef[own])
        parts.append(_same_length(part, parts[0] if parts else part, role))
        if products:
            values = (
                values if (own == built).all() else sample.recipes[role].build(given, role, built)
            )
            columns.update(zip((first + np.flatnonzero(built)).tolist(), values.T, strict=True))
        first += len(coef)
    sample.centring.check(products, columns)
    return reduce(np.add, parts)


def _or_within(given: Any, X: Any, sample: Sample, role: str) -> Any:
    """A role's new values: as given, or else among the named columns of X."""
    was_named = getattr(sample.recipes.get(role), "named", True)
    if given is None and not (as_frame(X, "X", "x")[1] and was_named):
        raise DataError(
            f"The model has `{role}`, so pass its new values too: predict(X, {role}=...)."
        )
    indexed = all(isinstance(each, pd.Series | pd.DataFrame) for each in (given, X))
    if indexed and not given.index.equals(X.index):
        raise DataError(f"The index of `{role}` differs from that of X. Align them first.")
    return X if given is None else given


def _same_length(part: Floats, values: Floats, role: str) -> Floats:
    if len(part) != len(values):
        raise DataError(
            f"Wrong length: `{role}` has {len(part):,} rows, but X has {len(values):,}."
        )
    return part


def _effects(sample: Sample, effects: Floats, X: Any, absorb: Any) -> Floats:
    """Add up each new row's fixed effects."""
    names = list(sample.levels[0].values.columns)
    given = _or_within(absorb, X, sample, "absorb")
    frame = (
        Table(given).select(names, "absorb") if absorb is None else labels(given, "absorb").frame
    )
    if not set(names) <= set(frame.columns):
        if frame.shape[1] != len(names):
            raise DataError(f"`absorb` has {frame.shape[1]} columns; the model had {len(names)}.")
        frame = frame.set_axis(names, axis=1)
    assert sample.design.effects
    codes = np.array([levels.codes(frame) for levels in sample.levels])
    known = (codes >= 0).all(axis=0)
    if (apart := known & ~sample.design.effects.identifies(codes)).any():
        raise DataError(
            f"In {apart.sum():,} new rows, the first at position {apart.argmax()}, the data never "
            f"connect the levels of {listing(sample.role_names['absorb'])}, so the sum of their "
            "effects is not identified. Leave those rows out."
        )
    return np.where(known, sample.design.effects.total(effects, codes), np.nan)
