"""What every regression model does with its data."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Hashable, Mapping
from copy import copy
from typing import Any, ClassVar, Self, Unpack

from econshrink.arrays import Ints
from econshrink.data.build import build_sample
from econshrink.data.roles import resolve, split_formula
from econshrink.data.sample import ROLE_DEFAULTS, Data, Roles, Sample
from econshrink.errors import suggestion


class Model:
    """A regression model: the data, and each column's role."""

    sample: Sample
    _names: list[Hashable] | None = None  # of a result's `params`, unless they are the usual ones
    _warns = True  # but not in each window of an evaluation
    _roles: ClassVar[Mapping[str, object]] = ROLE_DEFAULTS  # with their defaults
    _refuses: ClassVar[Mapping[str, str]] = {}  # roles that it cannot take, each with the reason

    def __init_subclass__(cls) -> None:
        """Spell `**roles` out in the signatures, so that help() shows each by name."""
        super().__init_subclass__()
        keyword = inspect.Parameter.KEYWORD_ONLY
        roles = [inspect.Parameter(k, keyword, default=v) for k, v in cls._roles.items()]
        for function in filter(None, map(vars(cls).get, ("__init__", "from_formula"))):
            function = getattr(function, "__func__", function)
            signature = inspect.signature(function)
            own = [each for name, each in signature.parameters.items() if name != "roles"]
            taken = [role for role in roles if role.name not in cls._refuses]
            function.__signature__ = signature.replace(parameters=own + taken)

    def _read(
        self, variables: Mapping[str, Data | None], roles: Mapping[str, Any], **options: Any
    ) -> None:
        """Build the sample. `options` are those of `build_sample`."""
        self._check_roles(roles)
        self.sample = build_sample(variables, roles, **options)

    def _check_roles(self, roles: Mapping[str, Any]) -> None:
        for unknown in roles.keys() - self._roles.keys():
            hint = suggestion(unknown, self._roles)
            raise TypeError(f"This model got an unexpected keyword argument {unknown!r}.{hint}")
        for role, reason in self._refuses.items():
            if roles.get(role) is not None:
                raise ValueError(f"{type(self).__name__} takes no `{role}`: {reason}")

    @property
    def endog_names(self) -> str:
        """The outcome's name."""
        return str(self.sample.names[0])

    @property
    def exog_names(self) -> list[Hashable]:
        """The names of a result's `params`."""
        return self._names or self.sample.names_of("d" if "d" in self.sample.spans else "X")

    def _reporting(self, names: list[Hashable]) -> Self:
        """A copy for other estimates, as results and statsmodels' tables read their names here."""
        model = copy(self)
        model._names = names
        return model

    @property
    def nobs(self) -> int:
        """Rows in the sample."""
        return self.sample.design.n

    def __repr__(self) -> str:
        return f"<{type(self).__name__} model of {self.endog_names}: {self.nobs:,} rows>"


class CandidateModel(Model):
    """A regression of y on candidate columns X, which reports a coefficient for each."""

    @classmethod
    def from_formula(cls, formula: str, data: Data, **roles: Unpack[Roles]) -> Self:
        """Build the model from ``"y ~ candidates"`` and a frame.

        Formulas are formulaic's, so ``a:b``, ``(a + b)**2``, ``np.log(a)`` and ``C(a)`` all work. A
        role may name the frame's columns, or hold data of its own. `SpikeSlab` refuses `cluster`
        and `hac`.

        Parameters
        ----------
        formula : str
            The outcome, a tilde, and the candidates. ``"y ~ ."`` takes every column that has no
            other role.
        data : frame
            A pandas or polars frame. Rows with a missing value in any role are dropped.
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
        >>> es.DebiasedLasso.from_formula("y ~ a * b", data).exog_names
        ['a', 'b', 'a:b']
        """
        return cls(**read_formula(formula, data, roles, "X"))

    @property
    def _reported(self) -> Ints:
        """The candidates, less any that are reported as `always`."""
        sample, columns = self.sample, self.sample.columns("X")
        if taken := set(sample.unpenalized).intersection(sample.names[1:]):
            return columns[[name not in taken for name in sample.names[1:]]]
        return columns

    @property
    def exog_names(self) -> list[Hashable]:
        """The names of a result's `params`."""
        return self.sample.unpenalized + self.sample.named(self._reported)


def caller_scope(depth: int = 1) -> dict[str, Any]:
    """Formulas see the names that from_formula's caller sees, this many calls above ours."""
    caller = sys._getframe(depth + 1)
    return caller.f_globals | dict(caller.f_locals)


def read_formula(
    formula: str, data: Data, options: Mapping[str, Any], *roles: str, follows_time: bool = False
) -> dict[str, Any]:
    """Return a constructor's arguments."""
    arguments = resolve(
        split_formula(formula, *roles), options, data, caller_scope(2), follows_time
    )
    return {"X" if role == "controls" else role: given for role, given in arguments.items()}
