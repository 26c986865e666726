"""Treatment effects after selecting controls."""

from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from econshrink.base.penalties import describe_all, penalty_levels
from econshrink.base.selection import DoubleSelectionResult
from econshrink.base.treatment import TreatmentModel
from econshrink.core.design.duplicates import survey
from econshrink.core.inference.guard import Guarded
from econshrink.core.inference.regression import Covariance, covariance, effective_clusters, regress
from econshrink.core.lasso.fit import Lassos
from econshrink.data.sample import Roles, build_sample
from econshrink.engine.lassos import Fits
from econshrink.errors import check_choice
from econshrink.estimators.sample_split.result import Findings

from . import method as double_selection
from .likelihood import LikelihoodSelection, Maximum, Selection, informative_rows, marginal_effect
from .result import LikelihoodResult


class DoubleSelection(TreatmentModel):
    """The effect of a treatment, with controls chosen from many candidates.

    One lasso finds the controls that predict the outcome, and one for each treatment finds
    those that predict it. OLS with all of them gives an estimate whose usual standard errors
    are valid, although the data chose the model (Belloni, Chernozhukov and Hansen, 2014).

    Parameters
    ----------
    y, d, X : array_like
        The outcome, one or several treatments, and the candidate controls.
    family : {"gaussian", "binomial", "poisson"}
        The last two make the outcome's equation a logit or a Poisson regression, and weight the
        treatments' by its fitted variance (Belloni, Chernozhukov and Wei, 2016). Their result
        also has `ratios()` and `marginal_effects()`. They take no `absorb`.
    offset : array_like, optional
        Added to a likelihood's index: the log of exposure, say.
    always : array_like, optional
        Controls that are never penalized.
    absorb : array_like, optional
        Fixed effects: a column of labels for each.
    cluster : array_like, optional
        One or two columns of labels. They enter the loadings, the errors and the bootstrap.
    weights : array_like, optional
        Sampling weights. Their scale does not matter.
    hac : int, optional
        Newey-West lags, for rows in time order.
    intercept : bool
        False leaves the intercept out.
    drop_singletons : bool
        False keeps rows that are alone in a fixed effect's level, as Stata's xtreg does.

    Examples
    --------
    >>> import numpy as np, econshrink as es
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((500, 200))
    >>> d = X[:, 0] + rng.standard_normal(500)
    >>> y = 0.5 * d + X[:, 0] + X[:, 1] + rng.standard_normal(500)
    >>> result = es.DoubleSelection(y, d, X).fit()
    >>> result.selected, round(float(result.params["d"]), 1)
    (['x1', 'x2'], 0.5)
    """

    def __init__(
        self,
        y: Any,
        d: Any,
        X: Any,
        *,
        family: Literal["gaussian", "binomial", "poisson"] = "gaussian",
        offset: Any = None,
        **roles: Unpack[Roles],
    ) -> None:
        check_choice("family", family, ("gaussian", "binomial", "poisson"))
        self.family = family
        build = partial(build_sample, {"y": y, "d": d, "X": X}, roles, family=family, offset=offset)
        self.sample = sample = build(keep_sparse=True)
        if family != "gaussian" and 0 < len(rows := informative_rows(sample.design)) < self.nobs:
            self.sample = build(separated=np.delete(sample.rows.positions, rows))

    def fit(
        self,
        *,
        lam: Any = "plugin",
        guard: bool = False,
        cov_type: str | None = None,
        selector: Literal["lasso", "sqrt"] = "lasso",
        keep: Any = None,
    ) -> DoubleSelectionResult | LikelihoodResult:
        """Select the controls and estimate the effects.

        Parameters
        ----------
        lam : float, str, rule, or a mapping
            As for `Lasso.fit`. One rule for all equations, or rules under "outcome",
            "treatment" or a target's name.
        guard : bool
            Also control for the next predictors of the treatment, about one for 12 rows. That
            protects against confounders just under the lasso's threshold. The default is the
            published estimator, whose summary shows the guarded one too.
        cov_type : str, optional
            "HC3" (the default), "HC1", "HC0" or "nonrobust". With `cluster`: "jackknife" (the
            default), "CV1" or "CV0". With `hac`: "HAC".
        selector : {"lasso", "sqrt"}
            Select by the lasso or by the square-root lasso.
        keep : list of names, optional
            Candidates that join the final regression even if no lasso selects them. Unlike
            `always`, they play no special part in the lassos.
        """
        check_choice("selector", selector, ("lasso", "sqrt"))
        if guard not in (True, False):
            raise ValueError(f"guard must be True or False, not {guard!r}.")
        kept = None
        if keep is not None:
            columns = survey(self.sample.design, self._candidates(1)[0])
            named = [j for each in self.sample.positions(keep, "X", "keep") for j in each]
            kept = np.isin(columns.twin, columns.twin[named]) & (columns.loadings[0] < np.inf)
        lassos = self._lassos(lam, cov_type, root=selector == "sqrt", joint=True, keep=kept)
        if self.family == "gaussian":
            return self._fit(lassos, cov_type, guard)
        if lassos.root:
            raise ValueError("selector='sqrt' is for least squares, not for a likelihood.")
        found = LikelihoodSelection(lassos, guard).select(self.sample.design)
        return self._maximum(lassos, found, self._edge_notes(found.tunings), cov_type, guard)

    def _maximum(
        self, lassos: Lassos, found: Selection, notes: list[str], cov_type: str | None, guard: bool
    ) -> LikelihoodResult:
        design, pipeline = self.sample.design, LikelihoodSelection(lassos, guard)
        best, name = (
            pipeline.maximize(design, found),
            {"binomial": "logit"}.get(self.family, "Poisson"),
        )
        fit, lost = best.fit, int(best.separated.sum())
        separation = [
            f"The selected controls predict {lost:,} outcomes perfectly (separation). Those rows "
            "say nothing about the coefficients, which are estimated on the rest."
        ] * (lost > 0)
        influence = np.zeros((len(fit.coef), design.n))
        influence[:, ~best.separated] = fit.influence
        findings = Findings(
            covariance(fit, cov_type),
            lassos.targets,
            found.chosen,
            [("Penalty", describe_all(lassos.rules, design.dependence))],
            notes + separation,
            influence,
            effective_clusters(fit),
            np.flatnonzero(best.controls),
        )
        return LikelihoodResult(
            self,
            f"{'Guarded double' if guard else 'Double'} selection ({name})",
            pipeline,
            self.exog_names,
            best.params,
            findings,
            np.r_[found.lam, penalty_levels(found.weighted, found.lassos, found.fits)[1:]],
            partial(self._marginal, best, cov_type),
            _guard=None if guard else partial(self._maximum, lassos, found, notes, cov_type, True),
        )

    def _marginal(self, best: Maximum, cov_type: str | None) -> list[tuple[float, Covariance]]:
        sample, design = self.sample, self.sample.design
        terms = {sample.terms[j] for j in sample.spans["d"]}
        if len(terms) > len(getattr(sample.recipes["d"], "variables", terms)):
            return []  # a term cannot move while the others stay fixed
        units = np.eye(len(self.exog_names), len(design.scale), 1)
        given = np.array([design.index(np.zeros(len(design.explained)), unit) for unit in units])
        fits = [marginal_effect(design, best, t, given) for t in range(len(given))]
        return [((fit.coef * fit.units)[0], covariance(fit, cov_type)) for fit in fits]

    def _fit(self, lassos: Lassos, cov_type: str | None, guard: bool) -> DoubleSelectionResult:
        return self._result(lassos, *self._select(lassos), cov_type, guard)

    def _result(
        self, lassos: Lassos, fits: Fits, notes: list[str], cov_type: str | None, guard: bool
    ) -> DoubleSelectionResult:
        design, published = self.sample.design, double_selection.DoubleSelection(lassos.after(fits))
        estimates, basis = published.estimate(design, fits), None
        self._check(fits, estimates.failures[0])
        if guard:
            fits, basis = Guarded(lassos).extend(design, None, fits)
            estimates = published.estimate(design, fits)
            self._check(fits, estimates.failures[0])
        return DoubleSelectionResult(
            self,
            "Guarded double selection" if guard else "Double selection",
            Guarded(published.lassos) if guard else published,
            self.exog_names,
            estimates.params[0],
            lassos,
            fits,
            cov_type,
            notes,
            partial(regress, design, 0, lassos.targets[1:], np.flatnonzero(fits.union[0]), basis),
            partial(self._fit, cov_type=cov_type, guard=guard),
            _guard=None if guard else partial(self._result, lassos, fits, notes, cov_type, True),
        )
