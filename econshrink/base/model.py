"""What every regression model does with its data."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self, Unpack

from econshrink.arrays import Ints
from econshrink.data.roles import resolve, split_formula
from econshrink.data.sample import ROLE_DEFAULTS, Data, Roles, Sample, build_sample
from econshrink.errors import suggestion


class Model:
    """A regression model: the data, and each column's role."""

    sample: Sample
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
        for unknown in roles.keys() - self._roles.keys():
            hint = suggestion(unknown, self._roles)
            raise TypeError(f"This model got an unexpected keyword argument {unknown!r}.{hint}")
        for role, reason in self._refuses.items():
            if roles.get(role) is not None:
                raise ValueError(f"{type(self).__name__} takes no `{role}`: {reason}")
        self.sample = build_sample(variables, roles, **options)

    @property
    def endog_names(self) -> str:
        """The outcome's name."""
        return str(self.sample.names[0])

    @property
    def exog_names(self) -> list[Hashable]:
        """The names of a result's `params`."""
        return self.sample.names_of("d" if "d" in self.sample.spans else "X")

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
        """Build the model from ``"y ~ candidates"`` and a frame. Roles may name its columns."""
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


def read_formula(
    formula: str, data: Data, options: Mapping[str, Any], *roles: str
) -> dict[str, Any]:
    """Return a constructor's arguments. Formulas see the names that from_formula's caller sees."""
    caller = sys._getframe(2)
    scope = caller.f_globals | dict(caller.f_locals)
    arguments = resolve(split_formula(formula, *roles), options, data, scope)
    return {"X" if role == "controls" else role: given for role, given in arguments.items()}
