"""Shrinkage, and honest inference after it."""

from .data.dictionary import expand
from .errors import ConvergenceError, DataError, EconshrinkWarning
from .methods.plugin import PlugIn
from .methods.tuning import InformationCriterion
from .methods.validation import CV, HoldOut, Rolling
from .models.average_effects import TreatmentEffect
from .models.bootstrap import bootstrap
from .models.cross_fit import CrossFit
from .models.debiased import DebiasedLasso
from .models.double_selection import DoubleSelection
from .models.instruments import LassoIV
from .models.mle import PenalizedMLE
from .models.partialling_out import PartiallingOut
from .models.sample_split import SampleSplit
from .models.shrinkage import (
    AdaptiveLasso,
    ElasticNet,
    FusedLasso,
    GroupLasso,
    Lasso,
    Ridge,
    SqrtLasso,
)
from .models.spike_slab import HierarchicalLasso, SpikeSlab, SpikeSlabLasso
from .models.var import BayesianVAR
from .results.plots import coefplot
from .results.table import table

__version__ = "0.1.0"

__all__ = [
    "CV",
    "AdaptiveLasso",
    "BayesianVAR",
    "ConvergenceError",
    "CrossFit",
    "DataError",
    "DebiasedLasso",
    "DoubleSelection",
    "EconshrinkWarning",
    "ElasticNet",
    "FusedLasso",
    "GroupLasso",
    "HierarchicalLasso",
    "HoldOut",
    "InformationCriterion",
    "Lasso",
    "LassoIV",
    "PartiallingOut",
    "PenalizedMLE",
    "PlugIn",
    "Ridge",
    "Rolling",
    "SampleSplit",
    "SpikeSlab",
    "SpikeSlabLasso",
    "SqrtLasso",
    "TreatmentEffect",
    "bootstrap",
    "coefplot",
    "expand",
    "table",
]
