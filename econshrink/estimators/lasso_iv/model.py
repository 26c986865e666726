"""Instrumental variables with many instruments, many controls, or both."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, Self, Unpack

import numpy as np

from econshrink.base.model import Model, by_equation, read_formula
from econshrink.base.penalties import describe_all
from econshrink.core.design.duplicates import distinct
from econshrink.core.inference.regression import (
    Covariance,
    check_cov_type,
    covariance,
    effective_clusters,
)
from econshrink.data.sample import Roles, build_sample
from econshrink.errors import DataError, check_choice, listing
from econshrink.estimators.sample_split.result import Findings

from . import method as instruments
from .result import IVResult


class LassoIV(Model):
    """Effects of endogenous regressors, with instruments and controls chosen by lassos.

    A lasso on instruments and controls predicts each regressor (Belloni, Chen, Chernozhukov and
    Hansen, 2012). Two more clear the outcome and that prediction of the controls, and what is
    left of the prediction is the instrument (Chernozhukov, Hansen and Spindler, 2015).

    Parameters
    ----------
    y, d, Z : array_like
        The outcome, one or several endogenous regressors, and the candidate instruments.
    X : array_like, optional
        Candidate controls. An instrument that is also a control counts as a control.
    **roles
        As for `DoubleSelection`. Exogenous regressors that need no selection go in `always`.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> Z, u = rng.standard_normal((1000, 100)), rng.standard_normal(1000)
    >>> d = Z[:, 0] + Z[:, 1] + u
    >>> result = es.LassoIV(0.5 * d + u, d, Z).fit()
    >>> result.selected_instruments, 0.5 in result.robust_set()
    (['z1', 'z2'], True)
    """

    def __init__(self, y: Any, d: Any, Z: Any, X: Any = None, **roles: Unpack[Roles]) -> None:
        self.sample = sample = build_sample({"y": y, "d": d, "X": X, "Z": Z}, roles)
        # Controls come first, so that they stand for their copies among the instruments.
        usable = distinct(sample.design, self._candidates(1)[0]) < np.inf
        self._columns = {role: sample.columns(role)[usable[sample.spans[role]]] for role in "XZ"}
        if len(self._columns["Z"]) < len(self.exog_names):
            offered = listing(sample.named(sample.spans["Z"])) or "none"
            raise DataError(
                f"The effects of {listing(self.exog_names)} need as many instruments. Without "
                "those that are constant, absorbed, controls or copies, "
                f"{len(self._columns['Z'])} of {offered} are left."
            )

    @classmethod
    def from_formula(cls, formula: str, data: Any, *, controls: Any = None, **roles: Any) -> Self:
        """Build the model from ``"y ~ w + [d ~ z1 + z2]"``, as in linearmodels.

        Terms outside the brackets are `always`. `controls` is as for `DoubleSelection`.
        """
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, "d", "Z"))

    @property
    def exog_names(self) -> list[Hashable]:
        """The endogenous regressors' names."""
        return self.sample.named(self.sample.spans["d"])

    def fit(
        self,
        *,
        lam: Any = "plugin",
        select: Literal["both", "instruments", "controls", "none"] = "both",
        method: Literal["post-lasso", "lasso", "union"] = "post-lasso",
        cov_type: str | None = None,
    ) -> IVResult:
        """Select, and estimate the effects. They are NaN if too few instruments are selected.

        Parameters
        ----------
        lam : float, str, rule, or a mapping
            As for `Lasso.fit`. One rule for all equations, or rules under "outcome", "treatment"
            (or its name) and "instrument", which is for the instruments' lassos on the controls.
        select : {"both", "instruments", "controls", "none"}
            What is not selected among is used whole, so "none" is two-stage least squares. With
            many instruments, that and "controls" have its bias.
        method : {"post-lasso", "lasso", "union"}
            Work with post-lasso fits, or with the lassos' own; or run two-stage least squares with
            every column that a lasso selected, as in pdslasso's PDS row. The lassos' own fits
            carry their shrinkage into the estimate, and are here for replication.
        cov_type : str, optional
            As for `DoubleSelection.fit`. Leverage is that of the second stage.
        """
        sample, design, names = self.sample, self.sample.design, self.exog_names
        check_choice("select", select, ("both", "instruments", "controls", "none"))
        check_choice("method", method, ("post-lasso", "lasso", "union"))
        check_cov_type(cov_type, design.dependence)
        if select == "none" and (lam, method) != ("plugin", "post-lasso"):
            raise ValueError("select='none' runs no lasso, so it takes neither lam nor method.")
        if select == "controls" and not sample.spans["X"]:
            raise ValueError("select='controls' needs candidate controls.")
        equations = [
            ("outcome", sample.names[0]),
            *(("treatment", name) for name in names),
            ("instrument", "instrument"),
        ]
        rules = tuple(map(self._rule, by_equation(lam, "lam", equations, "plugin")))
        if isinstance(lam, Mapping) and not (select != "instruments" and sample.spans["X"]):
            by_equation(lam, "lam", equations[1:-1], None)  # only the first stage has a lasso
        controls, offered = self._columns["X"], self._columns["Z"]
        selects = select in ("both", "controls"), select in ("both", "instruments")
        pipeline = instruments.LassoIV(controls, offered, rules, *selects, method)
        stages = pipeline.fit(design)
        facts = [
            ("Instruments", f"{len(stages.instruments):,} of {len(offered):,}"),
            ("Controls", f"{len(stages.controls):,} of {len(controls):,}"),
        ]
        if select != "none":
            facts += [("Penalty", describe_all(rules, design.dependence)), ("Method", method)]
        fit, unknown = stages.fit, np.full((len(names), len(names)), np.nan)
        findings = Findings(
            covariance(fit, cov_type) if fit else Covariance(unknown, "none", design.n - 1),
            pipeline.targets,
            stages.chosen,
            facts,
            influence=fit.influence if fit else None,
            effective_clusters=effective_clusters(fit) if fit else np.inf,
            used=np.r_[stages.controls, stages.instruments],
        )
        params = fit.coef * fit.units if fit else unknown[0]
        title = "Two-stage least squares" if select == "none" else "Lasso IV"
        return IVResult(self, title, pipeline, names, params, findings, stages)
