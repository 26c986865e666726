"""Instrumental variables with many instruments, many controls, or both."""

from __future__ import annotations

from typing import Literal, Self, Unpack

from econshrink.base.model import Model, read_formula
from econshrink.base.options import Lams, by_equation, read_rule
from econshrink.core.inference.covariance import CovType
from econshrink.data.sample import Data, Roles
from econshrink.errors import DataError, check_choice, listing

from .method import BothSelected, ControlsSelected, InstrumentsSelected, Union
from .result import IVResult
from .stages import InstrumentalVariables, Variant

_BY_SELECTION: dict[tuple[bool, bool], type[InstrumentalVariables]] = {  # of controls, instruments
    (True, True): BothSelected,
    (False, True): InstrumentsSelected,
    (True, False): ControlsSelected,
    (False, False): Union,
}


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

    def __init__(
        self, y: Data, d: Data, Z: Data, X: Data | None = None, **roles: Unpack[Roles]
    ) -> None:
        self._read({"y": y, "d": d, "X": X, "Z": Z}, roles)
        # Controls come first, so that they stand for their copies among the instruments.
        usable = self.sample.duplicates.distinct()
        self._controls, self._instruments = (usable & self.sample.having(role) for role in "XZ")
        if self._instruments.sum() < len(self.exog_names):
            offered = listing(self.sample.names_of("Z")) or "none"
            raise DataError(
                f"The effects of {listing(self.exog_names)} need as many instruments. Without "
                "those that are constant, absorbed, controls or copies, "
                f"{self._instruments.sum()} of {offered} are left."
            )

    @classmethod
    def from_formula(
        cls, formula: str, data: Data, *, controls: Data | None = None, **roles: Unpack[Roles]
    ) -> Self:
        """Build the model from ``"y ~ w + [d ~ z1 + z2]"``, as in linearmodels.

        Terms outside the brackets are `always`. `controls` is as for `DoubleSelection`.
        """
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, "d", "Z"))

    def fit(
        self,
        *,
        lam: Lams = "plugin",
        select: Literal["both", "instruments", "controls", "none"] = "both",
        method: Variant = "post-lasso",
        cov_type: CovType | None = None,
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
        sample = self.sample
        check_choice("select", select, ("both", "instruments", "controls", "none"))
        check_choice("method", method, ("post-lasso", "lasso", "union"))
        if select == "none" and (lam, method) != ("plugin", "post-lasso"):
            raise ValueError("select='none' runs no lasso, so it takes neither lam nor method.")
        if select == "controls" and not sample.spans["X"]:
            raise ValueError("select='controls' needs candidate controls.")
        treatments = [("treatment", name) for name in self.exog_names]
        equations = [("outcome", sample.names[0]), *treatments, ("instrument", "instrument")]
        rules = [read_rule(each, sample) for each in by_equation(lam, "lam", equations, "plugin")]
        if select == "instruments" or not sample.spans["X"]:
            by_equation(lam, "lam", treatments, None)  # only the first stage has a lasso
        controls = select in ("both", "controls") and bool(self._controls.any())
        instruments = select in ("both", "instruments")
        steps = (Union if method == "union" else _BY_SELECTION[controls, instruments])(
            controls=self._controls,
            instruments=self._instruments,
            rules=rules[:-1],
            instrument_rule=rules[-1],
            select_controls=controls,
            select_instruments=instruments,
            variant=None if select == "none" else method,
        )
        return IVResult._of(self, steps, cov_type)
