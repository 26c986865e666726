"""Shrinkage, and honest inference after it."""

from .data.dictionary import expand
from .errors import ConvergenceError, DataError, EconshrinkWarning
from .methods.plugin import PlugIn
from .models.double_selection import DoubleSelection
from .models.lasso import Lasso, SqrtLasso
from .results.table import table

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "DataError",
    "DoubleSelection",
    "EconshrinkWarning",
    "Lasso",
    "PlugIn",
    "SqrtLasso",
    "expand",
    "table",
]
