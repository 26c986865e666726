"""The one door to the engine's lassos: several equations, on any number of resamples."""

from collections.abc import Sequence

import numpy as np

from econshrink.arrays import TINY, Flags, Floats
from econshrink.core.design.design import Design
from econshrink.core.design.resample import Resample
from econshrink.engine.equations import RULE, SATURATED, SOLVED
from econshrink.engine.lassos import LASSO, POST, Request, fit_lassos

from .equation import Equation
from .plugin import PlugIn, Setting
from .tuning import Tuner

# A column that is the best of p fits about 2 log(p) rows' worth of noise. A selection that would
# fit this share of all the rows' is checked.
_CROWDING = 0.5
RUNAWAY = 2  # columns by which two starts may differ in the ordinary way
_TIMES = 3  # and RUNAWAY more: the columns of a runaway, over those of a cautious start


def setting_for(sample: Resample, equation: Equation) -> Setting:
    """The engine's form of a given level, or of a plug-in formula."""
    design, rule = sample.design, equation.rule
    if isinstance(rule, PlugIn):
        return rule.setting(design.dependence, sample.counts, equation.root)
    assert not isinstance(rule, Tuner), "Tune the level first."
    unit = 1.0 if equation.root else design.scale[equation.target] or 1.0
    return Setting(c=rule / unit, root=equation.root)


def far_fewer(size: int, than: int) -> bool:
    return RUNAWAY + _TIMES * size < than


def inflated_risk(loss: float, rows: float, size: int, offered: int) -> float:
    """Foster and George's (1994) risk inflation criterion, with the noise level unknown."""
    return float(rows * np.log(max(loss, TINY) / (rows - size)) + 2 * np.log(offered) * size)


class Batch:
    """Lassos fitted in one call. Arrays go by resample, then by equation, then by column.

    `sample` is the only resample or, with `counts`, a model for the others: they must have its
    total. `likely` columns are tried first, which only saves time. `products` asks for those of the
    post-lasso residuals, with their `df`. With `joint`, the residuals are those of every target on
    the union of the selections and those columns. `loadings` asks for every candidate's, where a
    fit needs only those that come near entering. `prices` asks what the guard would pay for all.
    """

    def __init__(
        self,
        sample: Resample,
        equations: Sequence[Equation],
        settings: Sequence[Setting],
        *,
        counts: Floats | None = None,
        likely: Flags | None = None,
        products: bool = False,
        joint: Flags | None = None,
        loadings: bool = False,
        prices: bool = False,
    ) -> None:
        design, weights = sample.design, np.array([each.weights for each in equations])
        keep = np.zeros(len(design.scale), bool) if joint is None else np.array(joint)
        if not design.centred:  # a given level goes with standard deviations, not root mean squares
            for row, each in zip(weights, equations, strict=True):
                factor = sample.standard if isinstance(each.rule, float) else sample.standard > 0
                row[row < np.inf] *= factor[row < np.inf]
        request = Request(
            targets=np.array([each.target for each in equations]),
            weights=weights,
            usable=((weights.min(axis=0) < np.inf) | keep) * design.scale,
            keep=keep,
            likely=np.empty(0, np.int64) if likely is None else np.flatnonzero(likely),
            products=products,
            joint=joint is not None,
            loadings=loadings,
            prices=prices,
        )
        data = design.data(resampled=sample.counts is not None)
        counts = sample.times[None] if counts is None else counts
        fits = fit_lassos(data, request, np.array([*settings], RULE), counts)
        self.coefficients, self.post_coefficients = fits.coef[:, LASSO], fits.coef[:, POST]
        self.union, self.residual_products, self.df = fits.union, fits.cross, fits.df
        if products and joint is None:  # the engine has counted the first equation's columns alone
            self.df += (self.coefficients[:, 0] != 0).sum(axis=1) - self.union.sum(axis=1)
        self.prices = fits.prices
        self.lam, self.target_squares = fits.state["lam"], fits.state["norm"] ** 2
        self.n_candidates, self.settled = fits.state["candidates"], fits.state["settled"]
        self.saturated: Flags = fits.state["status"] == SATURATED  # every row was fitted
        self.stalled: Flags = (fits.state["status"] != SOLVED) & ~self.saturated
        # A lighter first fit may have fitted noise, if there is so much of it to choose from.
        rows, offered = counts.sum(axis=1)[:, None], np.maximum(self.n_candidates, 1)
        sizes = (self.coefficients != 0).sum(axis=2)
        ample = sizes > np.maximum(_CROWDING * rows / (2 * np.log(offered + 1)), RUNAWAY)
        self.doubtful: Flags = ample & (offered > rows) & [each.first < 1 for each in settings]
        # Of the last resample only:
        self.loadings, self.spreads, self.twin = fits.loadings, fits.scale, fits.twin


def fit_draws(
    design: Design,
    counts: Floats | None,
    equations: Sequence[Equation],
    likely: Flags,
    joint: Flags | None = None,
    prices: bool = False,
) -> Batch:
    """Fit each row of counts over a centred design, with rules that the engine can follow."""
    first = Resample(design, None if counts is None else counts[0])
    settings = [setting_for(first, each) for each in equations]
    return Batch(
        first,
        equations,
        settings,
        counts=counts,
        likely=likely,
        products=not prices,
        joint=joint,
        prices=prices,
    )
