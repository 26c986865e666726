"""Reads PenalizedMLE's `penalty`, and says which prior it amounts to."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from numbers import Real
from typing import Any, Literal, Protocol, get_args

import numpy as np

from econshrink.arrays import Flags, Floats, record
from econshrink.data.options import by_name
from econshrink.errors import DataError, check_between, check_choice, listing

from .loglike import ByName
from .objective import ParameterPenalty, with_kinks

LARGEST_LOG = 700  # whose exponential is finite
PenaltyName = Literal["l2", "l1", "elastic_net", "log_squared"]
NAMES = get_args(PenaltyName)
_IMPROPER = (
    "penalty='log' is refused. lam * sum(log(theta)) looks scale-free, but it is the improper "
    "prior theta^(-lam): unbounded below at zero, it drags parameters there, and hardly restrains "
    "large ones. Use penalty='log_squared' with a `center`, which is scale-free and proper."
)


class Distribution(Protocol):
    """One of scipy.stats'."""

    def logpdf(self, x: Any, /) -> Any: ...


@record
class Chosen:
    """A penalty, what to call it, and each parameter's prior at a given lam."""

    penalty: ParameterPenalty
    label: str
    priors: Callable[[float], list[Any]]  # None for a parameter without a proper one
    density: bool = False  # given as distributions, which are the prior at lam=1


def read_penalty(
    given: Any, options: dict[str, Any], names: list[Hashable], start: Floats, positive: Flags
) -> Chosen:
    """`options` has center, penalty_weights and l1_ratio, each None unless given."""
    if isinstance(given, str) and given == "log":
        raise ValueError(_IMPROPER)
    named = isinstance(given, str | Real)
    mixed = named and given == "elastic_net"
    takes = {"center": named, "penalty_weights": named, "l1_ratio": mixed}
    if unused := [name for name, value in options.items() if value is not None and not takes[name]]:
        raise ValueError(f"This penalty takes no {listing(unused)}.")
    if not named:
        return _foreign(given, names, start, positive)
    weights = by_name(options["penalty_weights"], names, "penalty_weights", 1.0)
    if (weights < 0).any():
        raise DataError("`penalty_weights` cannot be negative.")
    if given == "log_squared":
        center = by_name(options["center"], names, "center", np.nan)
        return _log_squared(center, weights, names, positive)
    center = by_name(options["center"], names, "center", 0.0)
    if mixed:
        mix = 0.5 if options["l1_ratio"] is None else options["l1_ratio"]
        check_between("l1_ratio", mix, 0, 1, closed=True)
        smooth = partial(_power, center, weights * (1 - mix), 2.0)
        penalty = ParameterPenalty(center=center, rough=weights * mix, smooth=smooth)
        priors = partial(_priors, center, weights, positive, 1.0, mix)
        return Chosen(penalty=penalty, label=f"elastic net, {mix:g}", priors=priors)
    if isinstance(given, str):
        check_choice("penalty, unless a power, a distribution or a function,", given, NAMES)
    power = {"l1": 1.0, "l2": 2.0}.get(given, given)
    check_between("A power, as the penalty,", power, 0)
    penalty = ParameterPenalty(center=center, rough=weights, power=power)
    if power >= 2:
        smooth = partial(_power, center, weights, power)
        penalty = ParameterPenalty(center=center, rough=0 * weights, smooth=smooth)
    label = given if isinstance(given, str) else f"power {power:g}"
    priors = partial(_priors, center, weights, positive, power, 1.0)
    return Chosen(penalty=penalty, label=label, priors=priors)


def _power(center: Floats, weights: Floats, power: float, theta: Floats) -> float:
    return float(weights @ np.abs(theta - center) ** power)


def _priors(
    center: Floats, weights: Floats, positive: Flags, power: float, mix: float, lam: float
) -> list[Any]:
    from econshrink.report import priors

    return [
        priors.of_power(c, lam * w, power, mix, cut) if lam * w else None
        for c, w, cut in zip(center, weights, positive, strict=True)
    ]


def _log_squared(center: Floats, weights: Floats, names: list[Hashable], positive: Flags) -> Chosen:
    used = weights > 0
    if len(wrong := np.flatnonzero(used & ~(positive & (center > 0)))):
        raise ValueError(
            "penalty='log_squared' is for `positive` parameters, each with a positive `center`: "
            f"a plausible size. Give {listing(names[j] for j in wrong)} both, or a weight of 0."
        )
    smooth = partial(_log_distance, used, center[used], weights[used])
    penalty = ParameterPenalty(center=np.zeros(len(names)), rough=0 * weights, smooth=smooth)
    priors = partial(_log_normals, center, weights)
    return Chosen(penalty=penalty, label="log_squared", priors=priors)


def _log_distance(used: Flags, center: Floats, weights: Floats, theta: Floats) -> float:
    return float(weights @ np.log(theta[used] / center) ** 2)


def _log_normals(center: Floats, weights: Floats, lam: float) -> list[Any]:
    """As a density in theta, exp(-lam log^2(theta / c)) is log-normal with its mode at c."""
    from scipy.stats import lognorm

    variances = [1 / (2 * lam * w) if lam * w else None for w in weights]
    return [
        v and lognorm(v**0.5, scale=c * np.exp(min(v, LARGEST_LOG)))
        for c, v in zip(center, variances, strict=True)
    ]


def _foreign(given: Any, names: list[Hashable], start: Floats, positive: Flags) -> Chosen:
    if density := hasattr(given, "logpdf") or isinstance(given, Mapping):
        if isinstance(given, Mapping):
            by_name(dict.fromkeys(given, 0), names, "penalty", 0.0)
            if not all(hasattr(each, "logpdf") for each in given.values()):
                raise ValueError("A mapping, as the penalty, takes scipy.stats distributions.")
        each = [given.get(name) if isinstance(given, Mapping) else given for name in names]
        function: Any = partial(_minus_log_density, each if isinstance(given, Mapping) else given)
        middles = [getattr(d, "median", float)() for d in each]
        center = np.array([np.broadcast_to(m, len(names))[j] for j, m in enumerate(middles)])
        if np.ndim(middles[0]):  # each parameter has its own arguments
            each = [_component(given, j, len(names)) for j in range(len(names))]
        label = "distribution"
    elif callable(given):
        each, center = [None] * len(names), np.zeros(len(names))
        places = {name: j for j, name in enumerate(names)}
        function = partial(_total, ByName(function=given, places=places))
        label = getattr(given, "__name__", "function")
    else:
        raise ValueError(
            f"penalty must be one of {listing(NAMES)}, a power, a scipy.stats distribution or a "
            f"function, not {given!r}."
        )
    with np.errstate(all="ignore"):
        if not np.isfinite(function(start)):
            raise DataError(
                "The penalty is not finite at `start`. Start inside the prior's support."
            )
        penalty = with_kinks(function, center, start, positive)
    return Chosen(penalty=penalty, label=label, priors=partial(_as_given, each), density=density)


def _component(frozen: Any, j: int, count: int) -> Any:
    def own(value: Any) -> Any:
        return np.broadcast_to(value, count)[j]

    return frozen.dist(*map(own, frozen.args), **{k: own(v) for k, v in frozen.kwds.items()})


def _minus_log_density(given: Any, theta: Floats) -> float:
    if not isinstance(given, list):
        return -float(np.sum(given.logpdf(theta)))
    return -sum(float(d.logpdf(value)) for d, value in zip(given, theta, strict=True) if d)


def _total(function: ByName, theta: Floats) -> float:
    return float(function(theta).sum())


def _as_given(distributions: list[Any], lam: float) -> list[Any]:
    return distributions if lam == 1 else [None] * len(distributions)
