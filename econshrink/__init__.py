"""Shrinkage, and honest inference after it."""

from .data.dictionary import expand
from .errors import ConvergenceError, DataError, EconshrinkWarning
from .methods.plugin import PlugIn
from .methods.tuning import CV, HoldOut, InformationCriterion, Rolling
from .models.double_selection import DoubleSelection
from .models.shrinkage import (
    AdaptiveLasso,
    ElasticNet,
    FusedLasso,
    GroupLasso,
    Lasso,
    Ridge,
    SqrtLasso,
)
from .results.plots import coefplot
from .results.table import table

__version__ = "0.1.0"

__all__ = [
    "CV",
    "AdaptiveLasso",
    "ConvergenceError",
    "DataError",
    "DoubleSelection",
    "EconshrinkWarning",
    "ElasticNet",
    "FusedLasso",
    "GroupLasso",
    "HoldOut",
    "InformationCriterion",
    "Lasso",
    "PlugIn",
    "Ridge",
    "Rolling",
    "SqrtLasso",
    "coefplot",
    "expand",
    "table",
]
