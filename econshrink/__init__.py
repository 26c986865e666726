"""Shrinkage, and honest inference after it."""

from .core.lasso.plugin import PlugIn
from .core.lasso.tuning import InformationCriterion
from .core.lasso.validation import CV, HoldOut, Rolling
from .data.dictionary import expand
from .errors import ConvergenceError, DataError, EconshrinkWarning
from .estimators.bootstrap.model import bootstrap
from .estimators.cross_fit.model import CrossFit
from .estimators.debiased.model import DebiasedLasso
from .estimators.double_selection.model import DoubleSelection
from .estimators.lasso_iv.model import LassoIV
from .estimators.mle.model import PenalizedMLE
from .estimators.partialling_out.model import PartiallingOut
from .estimators.penalized.model import (
    AdaptiveLasso,
    ElasticNet,
    FusedLasso,
    GroupLasso,
    Lasso,
    Ridge,
    SqrtLasso,
)
from .estimators.sample_split.model import SampleSplit
from .estimators.spike_slab.model import HierarchicalLasso, SpikeSlab, SpikeSlabLasso
from .estimators.treatment_effect.model import TreatmentEffect
from .estimators.var.model import BayesianVAR
from .report.plots import coefplot
from .report.table import table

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
