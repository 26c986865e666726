"""What the models of a treatment effect share."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from econshrink.arrays import Flags
from econshrink.core.inference.cross_fitting import CrossFitting
from econshrink.core.lasso.equation import Equation, among
from econshrink.core.lasso.plugin import PlugIn
from econshrink.data.sample import Data, Roles
from econshrink.errors import check_count

from .model import Model, read_formula
from .options import Lams, Learners, by_equation, count_splits, read_rule

_SPLITS = 5  # of cross-fitting; enough that the median barely moves with the seed


class TreatmentModel(Model):
    """An outcome, treatments, and candidate controls."""

    _default_rule: ClassVar[PlugIn] = PlugIn()

    def __init__(self, y: Data, d: Data, X: Data, **roles: Unpack[Roles]) -> None:
        self._read({"y": y, "d": d, "X": X}, roles, keep_sparse=True)

    @classmethod
    def from_formula(
        cls, formula: str, data: Data, *, controls: Data | None, **roles: Unpack[Roles]
    ) -> Self:
        """Build the model from ``"y ~ treatments"`` and a frame.

        Formulas are formulaic's, so ``a:b``, ``(a + b)**2``, ``np.log(a)`` and ``C(a)`` all work. A
        role may name the frame's columns, or hold data of its own.

        Parameters
        ----------
        formula : str
            The outcome, a tilde, and the treatments.
        data : frame
            A pandas or polars frame. Rows with a missing value in any role are dropped.
        controls : str, list or frame
            The candidate controls: a formula, a list of columns, or a frame. ``"."`` means every
            column that has no other role.
        always : str, list or array_like, optional
            Columns that are always in the model, and are never penalized.
        absorb : str, list or array_like, optional
            Fixed effects, such as ``"state + year"``. ``"state:year"`` interacts two identifiers.
        cluster : str, list or array_like, optional
            One or two columns of labels, within which rows may be dependent. Any plug-in penalty,
            folds, standard errors and bootstrap allow for that.
        unit : str or array_like, optional
            A panel's units; by default the first level of a (unit, time) index.
        time : str or array_like, optional
            Each row's date or period; by default from a dated or (unit, time) index. Lags, `hac`
            and folds follow it.
        weights : str or array_like, optional
            Sampling weights. Their scale does not matter, and a zero drops the row.
        hac : int, optional
            Lags for Newey-West or, on a panel, Driscoll-Kraay, by `time` or else by row.
            Folds are then stretches of time, and the bootstrap draws blocks. Not with `cluster`.
        intercept : bool, default True
            False, or ``- 1`` in the formula, leaves the intercept out.
        drop_singletons : bool, default True
            False keeps rows that are alone in a fixed effect's level, as Stata's xtreg does.

        Returns
        -------
        Self
            The model, ready for `fit`.

        Raises
        ------
        DataError
            If the formula cannot be read, a column is not in the frame, or the data cannot be used.
        ValueError
            If a role is refused, or conflicts with another.
        TypeError
            If a keyword is not one of the roles.

        Examples
        --------
        >>> import numpy as np, pandas as pd, econshrink as es
        >>> values = np.random.default_rng(0).standard_normal((100, 5))
        >>> data = pd.DataFrame(values, columns=["y", "d", "a", "b", "z"])
        >>> es.PartiallingOut.from_formula("y ~ d", data, controls="a * b").exog_names
        ['d']
        """
        return cls(**read_formula(formula, data, {"controls": controls, **roles}, "d"))

    @property
    def _targets(self) -> list[tuple[str, Hashable]]:
        """The role and the name of each equation's target."""
        words = {"y": "outcome", "d": "treatment", "instrument": "instrument"}
        return [(word, name) for role, word in words.items() for name in self.sample.names_of(role)]

    def _equations(
        self, lam: Lams | None, *, root: bool = False, candidates: Flags | None = None
    ) -> list[Equation]:
        """Read `lam`, into a lasso for the outcome and one for each other target."""
        weights = among(self.sample.candidates if candidates is None else candidates)
        lams = by_equation({} if lam is None else lam, "lam", self._targets, self._default_rule)
        return [
            Equation(target=target, weights=weights, rule=read_rule(each, self.sample), root=root)
            for target, each in enumerate(lams)
        ]

    def _cross_fitting(
        self,
        lam: Lams | None,
        learners: Learners | None,
        folds: int | Data,
        splits: int | None,
        seed: int,
        n_jobs: int | None,
    ) -> CrossFitting:
        """Read the options of cross-fitting."""
        design, each = self.sample.design, by_equation(learners, "learners", self._targets, None)
        own = {target: learner for target, learner in enumerate(each) if learner is not None}
        for target, learner in own.items():
            role, name = self._targets[target]
            if not (hasattr(learner, "fit") and hasattr(learner, "predict")):
                raise ValueError(f"A learner needs fit and predict; {learner!r} has not.")
            if design.effects and hasattr(learner, "predict_proba"):
                raise ValueError(
                    f"With `absorb`, {name!r} is demeaned: use a regressor, not a classifier."
                )
            if isinstance(lam, Mapping) and (role in lam or name in lam):
                raise ValueError(f"The equation of {name!r} has both a learner and a `lam`.")
        if lam is not None and len(own) == len(each):
            raise ValueError("`lam` is for our lassos, but `learners` replaces them all.")
        labelled = np.ndim(folds) > 0  # type: ignore[arg-type]
        dealt: Any = self.sample.row_labels(folds, "folds") if labelled else folds
        if not labelled:
            check_count("folds", folds, 2)
        fixed = labelled or design.dependence.serial
        splits = count_splits(splits, _SPLITS, fixed, seed, design.n)
        return CrossFitting(folds=dealt, splits=splits, seed=seed, learners=own, n_jobs=n_jobs)
