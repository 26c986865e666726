"""A user's log-likelihood, or a statsmodels model's, with its named parameters."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from econshrink.arrays import Flags, Floats, Ints, record
from econshrink.data.options import by_name
from econshrink.errors import DataError

from .binary import LINKS, Binary, ordered
from .objective import Derivatives

_KNOWN_SCALE = ("Binomial", "Poisson", "NegativeBinomial")


class Parameters(np.ndarray[Any, Any]):
    """An array whose entries can also be read by name. Arithmetic gives plain arrays."""

    places: Mapping[Hashable, int]
    __array_priority__ = -1.0

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[self.places[key] if isinstance(key, str) else key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


@record
class ByName:
    """Calls a user's function with a copy of the parameters, and puts its rows in order."""

    function: Callable[[Any], Any]
    places: Mapping[Hashable, int] | None
    rows: Ints | None = None

    def __call__(self, theta: Floats) -> Floats:
        given: Any = theta.copy()
        if self.places:
            given = given.view(Parameters)
            given.places = self.places
        values = np.asarray(self.function(given), float)
        return values if self.rows is None else values[self.rows]

    def __getstate__(self) -> dict[str, Any]:
        from joblib import wrap_non_picklable_objects  # the function is often a lambda

        function = wrap_non_picklable_objects(self.function, keep_wrapper=False)
        return vars(self) | {"function": function}


def _family_likelihood(model: Any, theta: Floats) -> Any:
    """statsmodels' GLM has no loglikeobs, but its family has."""
    return model.family.loglike_obs(model.endog, model.predict(theta), model.var_weights, 1.0)


@record
class Likelihood:
    function: Callable[[Any], Any]  # for each observation
    derivatives: Derivatives | None = None
    names: list[Hashable] | None = None
    positive: Sequence[Hashable] = ()


def _discrete_derivatives(model: Any) -> Derivatives | None:
    from statsmodels.discrete import discrete_model

    if type(model) is discrete_model.NegativeBinomial:  # its scores are numerical, and slow
        if not (power := {"nb1": 1, "nb2": 2}.get(model.loglike_method)):
            return None
        offset = model.predict(np.zeros(model.exog.shape[1]), which="linear")
        model = discrete_model.NegativeBinomialP(model.endog, model.exog, power, offset)
    if not (isinstance(model, discrete_model.DiscreteModel) and hasattr(model, "score_obs")):
        return None
    concave = type(model) is discrete_model.Poisson
    return Derivatives(
        scores=model.score_obs, total=model.score, hessian=model.hessian, concave=concave
    )


def from_statsmodels(model: Any) -> Likelihood:
    from statsmodels.base.model import GenericLikelihoodModel
    from statsmodels.discrete import discrete_model
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    names = list(model.exog_names or ())
    if type(model) in (discrete_model.Logit, discrete_model.Probit):
        binary = Binary(model, type(model).__name__, None, np.ones(len(model.endog)))
        return Likelihood(function=binary, derivatives=binary.derivatives, names=names)
    if type(model) is OrderedModel:
        return Likelihood(function=partial(ordered, model), names=names)
    inherited = getattr(type(model), "loglikeobs", None) is GenericLikelihoodModel.loglikeobs
    rowwise = hasattr(model, "nloglikeobs" if inherited else "loglikeobs")
    if rowwise and names and np.ndim(model.endog) == 1 and not hasattr(model, "wendog"):
        model = copy(model)
        if hasattr(model, "model_main"):
            model.model_main = copy(model.model_main)
        for part in model, getattr(model, "model_main", model):
            part._transparams = False  # or a count model reads its dispersion as a logarithm
        dispersed = "NegativeBinomial" in type(model).__name__ and names[-1] == "alpha"
        return Likelihood(
            function=model.loglikeobs,
            derivatives=_discrete_derivatives(model),
            names=names,
            positive=names[-1:] * dispersed,
        )
    if type(model) is GLM and type(model.family).__name__ in _KNOWN_SCALE:
        if (model.freq_weights != 1).any():
            raise DataError("With freq_weights a row is not one observation. Repeat the rows.")
        link = type(model.family.link).__name__
        if type(model.family).__name__ == "Binomial" and link in LINKS:
            binary = Binary(model, link, model.n_trials, model.var_weights)
            return Likelihood(function=binary, derivatives=binary.derivatives, names=names)
        scores, total, hessian = (
            partial(each, scale=1.0) for each in (model.score_obs, model.score, model.hessian)
        )
        known = Derivatives(scores=scores, total=total, hessian=hessian)
        return Likelihood(
            function=partial(_family_likelihood, model), derivatives=known, names=names
        )
    raise DataError(
        f"This {type(model).__name__} has no likelihood for each observation with a vector of "
        "parameters and a known scale. Pass a function that gives one, and `cluster` for dependent "
        "rows. For least squares, use Lasso or Ridge."
    )


def read_start(start: Any) -> tuple[Floats, list[Hashable] | None]:
    """Return starting values, and their names if they have any."""
    names = None
    if isinstance(start, Mapping | pd.Series):
        names, start = [name for name, _ in start.items()], [value for _, value in start.items()]
    values = np.atleast_1d(np.array(start, float))
    if values.ndim > 1 or not len(values) or not np.isfinite(values).all():
        raise DataError("`start` needs a finite number for each parameter.")
    return values, names


def marked(given: Any, names: list[Hashable], option: str) -> Flags:
    """Read True or False for all parameters, or some names."""
    if isinstance(given, bool | np.bool_):
        return np.full(len(names), given)
    some = [given] if isinstance(given, str) else given
    return by_name(dict.fromkeys(some, 1.0), names, option, 0.0) > 0
