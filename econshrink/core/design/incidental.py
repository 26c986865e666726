"""The bias that many fixed effects give a logit's coefficients, and its correction.

Each effect is estimated from a few rows, and that noise inflates the coefficients by about one part
in T. Fernandez-Val and Weidner (2016) estimate the bias from the fit itself. Poisson has none.
"""

import numpy as np

from econshrink.arrays import TINY, Floats, Ints
from econshrink.errors import ShortPanel

from .dependence import group_sums, recode
from .effects import Effects, constant_within
from .families import BINOMIAL
from .likelihood import LikelihoodDesign

# The bias is about levels / sqrt(4 n) standard errors for a coefficient of one: under a sixth here.
_FEW_LEVELS, _ROWS_PER_SQUARE = 10, 10
_LEAST_ROWS = 3.5  # for each parameter. With three, the correction misses by 16% or more.
# With a share r of the estimate removed, the correction overshoots by about this times
# r (r - 1 / T), in simulations from T = 3 to 12 and coefficients from 0.5 to 2.
_OVERSHOOT = 2.2
CORRECTED = (
    "The estimates are corrected for the incidental-parameter bias of a logit with fixed effects "
    "(Fernandez-Val and Weidner, 2016). That assumes no lagged outcome, and independent "
    "shocks, with `cluster` too."
)
_LINEAR = (
    "Use the linear probability model, family='gaussian', in which fixed effects cause no such "
    "bias."
)


def incidental(design: LikelihoodDesign) -> Effects | None:
    """A logit's effects, absorbed or written as dummies, if they are so many as to bias it.

    The largest comes first.
    """
    ways = [way for each in (design.effects, design.written) if each for way in each.codes]
    most = max((way.max() + 1 for way in ways), default=0)
    if design.family is not BINOMIAL or most < _FEW_LEVELS or _ROWS_PER_SQUARE * most**2 < design.n:
        return None
    kept: list[Ints] = []
    for way in sorted(ways, key=np.max, reverse=True):  # a coarser one adds no parameter
        kept += [] if any(constant_within(way, finer) for finer in kept) else [way]
    return Effects(codes=np.array(kept), drop_singletons=False)


def require_long(design: LikelihoodDesign) -> None:
    """Refuse a logit whose bias cannot be corrected, whatever its coefficients."""
    if (effects := incidental(design)) and design.n < _LEAST_ROWS * effects.rank:
        raise ShortPanel(
            f"The panel is too short for a logit of {design.names[0]!r} with fixed effects: "
            f"{design.n / effects.rank:.1f} rows for each effect. That inflates the coefficients "
            f"(incidental-parameter bias), and the correction needs {_LEAST_ROWS}. {_LINEAR}"
        )


def distortion(design: LikelihoodDesign, effects: Effects, index: Floats) -> Floats:
    """Each row's bias in the working outcome. Its weighted fit is the coefficients' bias.

    A row that a resample holds twice tells no more of its effect than it does once.
    """
    variance, weights, origin = design.family.variance(index), design.weights, design.origin[0]
    noise = np.zeros(design.n)
    for way in effects.codes:
        cells = recode(origin * (way.max() + 1) + way)
        spread = np.bincount(way, np.bincount(cells)[cells] * weights**2 * variance)
        information = np.bincount(way, weights * variance)
        noise += (spread / np.where(information > 0, information, np.inf) ** 2)[way]
    return np.asarray((design.family.mean(index) - 0.5) * noise)


def overshoot(
    effects: Effects, rows: Ints, explained: Floats, bias: Floats, directions: Floats
) -> Floats:
    """About what share of each coefficient is lost to the correction, in a regression on some rows.

    Short units lose far more than their share, so those of each length are taken apart.
    """
    units = effects.codes[0]
    lengths = recode(np.bincount(units)[units[rows]])
    products = explained * bias, explained**2, effects.rank_by_row[rows], np.ones(len(rows))
    along, whole, parameters, count = group_sums(np.array(products), lengths)
    removed, shares = along / np.maximum(whole, TINY), group_sums(directions**2, lengths)
    lost = _OVERSHOOT * removed * np.maximum(removed - parameters / count, 0.0)
    return np.asarray(shares @ lost.clip(0, 1) / shares.sum(axis=1))


def too_strong(share: float) -> ShortPanel:
    return ShortPanel(
        "The panel is too short for a logit with fixed effects and predictors this strong. After "
        f"the correction for incidental-parameter bias, the estimate would be off by about "
        f"{share:.0%}, which its standard error does not cover. {_LINEAR} Or drop the shortest "
        "units, if others are long."
    )


def too_dynamic(lags: str) -> ShortPanel:
    return ShortPanel(
        f"{lags} is the outcome's lag. With fixed effects that biases every coefficient (Nickell, "
        "1981), and the correction for incidental-parameter bias does not reach it. Remove the lag "
        "or the effects, or in a long panel pass bias_correction=False."
    )
