"""How the penalties that a fit used are reported."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from econshrink.arrays import Floats
from econshrink.core.design.dependence import Dependence
from econshrink.core.design.design import Design
from econshrink.core.lasso.fit import Lassos, Rule
from econshrink.core.lasso.plugin import PlugIn
from econshrink.core.lasso.tuning import Tuning
from econshrink.data.sample import Sample
from econshrink.engine.equations import DEPENDENT, INDEPENDENT
from econshrink.engine.lassos import Fits
from econshrink.errors import warn


def describe(rule: Rule, dependence: Dependence) -> str:
    """A few words on how a penalty was chosen."""
    if isinstance(rule, float):
        return "given"
    return rule.describe(dependence) if isinstance(rule, PlugIn) else rule.describe()


def describe_all(rules: Iterable[Rule], dependence: Dependence) -> str:
    """The same for several equations."""
    return " / ".join(dict.fromkeys(describe(rule, dependence) for rule in rules))


def estimates_loadings(rule: Rule, dependence: Dependence) -> bool:
    """Whether each column has a loading of its own, which then carries the noise level."""
    return isinstance(rule, PlugIn) and rule.kind(dependence) in (INDEPENDENT, DEPENDENT)


def penalty_levels(design: Design, lassos: Lassos, fits: Fits) -> Floats:
    """Each equation's `lam`, in the data's units."""
    unitless = [lassos.root or estimates_loadings(r, design.dependence) for r in lassos.rules]
    levels: Floats = fits.state["lam"][0] * np.where(unitless, 1.0, design.scale[lassos.targets])
    return levels


def penalty_notes(sample: Sample, lassos: Lassos, fits: Fits) -> list[str]:
    """Say where the loadings had not settled by the last fit."""
    return [
        f"The selection for {sample.names[target]} had not settled after {rule.max_fits} fits; "
        "the last one is used."
        for target, rule, state in zip(lassos.targets, lassos.rules, fits.state[0], strict=True)
        if isinstance(rule, PlugIn) and rule.max_fits > 2 and not state["settled"]
    ]


def exact_loadings(design: Design, lassos: Lassos) -> Floats:
    """Each equation's f_j, in the data's units. A fit computes only those that matter to it."""
    fits = replace(lassos, joint=False, keep=None).fit(design, loadings=True)
    own = [estimates_loadings(rule, design.dependence) and not lassos.root for rule in lassos.rules]
    standard, units = design.standard(None), np.where(own, design.scale[lassos.targets], 1.0)
    return np.asarray(fits.loadings / np.where(standard > 0, standard, 1.0) * units[:, None])


def edge_notes(tuning: Tuning, equation: str) -> list[str]:
    """Say, and warn, if a better level may lie beyond the grid."""
    if not tuning.edge:
        return []
    note = f"The chosen lam{equation}, {tuning.lam:.4g}, is at the edge of the grid: "
    note += f"the {tuning.edge} tried."
    if tuning.edge == "largest" and tuning.rule.lams is None:  # the default grid starts at no fit
        return [f"{note} No candidate improves the fit."]
    note += " A better one may lie beyond it."
    warn(note)
    return [note]
