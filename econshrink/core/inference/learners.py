"""Users' own learners, in place of our lassos."""

from copy import deepcopy
from typing import Any, Protocol

import numpy as np

from econshrink.arrays import Floats, Ints
from econshrink.core.design.resample import Resample
from econshrink.core.lasso.equation import Equation
from econshrink.errors import DataError


class Learner(Protocol):
    """Anything with scikit-learn's `fit` and `predict`."""

    def fit(self, X: Any, y: Any, /) -> object: ...

    def predict(self, X: Any, /) -> Any: ...


def learn(original: Learner, sample: Resample, equation: Equation, test: Ints) -> Floats:
    """Return the test rows' residuals from a copy of the learner, in the design's units.

    It sees the candidates and `always` as given or, with fixed effects, the candidates net of both.
    """
    design, target, columns = sample.design, equation.target, equation.penalty.columns
    root = np.sqrt(design.weights)
    if design.effects:
        values = (design.values[:] * design.scale[:, None] / root).T
    else:
        values = design.given(slice(None))
        columns = np.r_[columns, len(design.scale) : values.shape[1]]
    learner: Any = deepcopy(original)
    train = np.repeat(np.arange(design.n), sample.times.astype(int))
    weights = design.weights[train]
    last = f"{learner.steps[-1][0]}__" if hasattr(learner, "steps") else ""  # of a Pipeline
    options = {f"{last}sample_weight": weights} if np.ptp(design.weights) else {}
    learner.fit(values[np.ix_(train, columns)], values[train, target], **options)
    features = values[np.ix_(test, columns)]
    if hasattr(learner, "predict_proba"):  # a classifier's best guess is not a conditional mean
        predicted = learner.predict_proba(features) @ np.asarray(learner.classes_, float)
    elif hasattr(learner, "classes_"):
        raise ValueError(f"{type(learner).__name__} is a classifier without predict_proba.")
    else:
        predicted = np.ravel(learner.predict(features))
    if predicted.shape != test.shape or not np.isfinite(predicted).all():
        raise DataError(f"{type(learner).__name__} did not predict one finite number for each row.")
    return np.asarray((values[test, target] - predicted) * root[test] / design.scale[target])
