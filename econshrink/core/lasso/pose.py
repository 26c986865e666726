"""Chooses the form in which a regression is solved."""

from econshrink.arrays import Ints
from econshrink.core.design.likelihood import LikelihoodDesign
from econshrink.core.design.resample import Resample

from .likelihoods import AbsorbedProblem, LikelihoodProblem
from .problems import GramProblem, Problem, SparseProblem, WideProblem


def pose(resample: Resample, target: int, columns: Ints) -> Problem:
    """The regression of a target on some columns, in the cheapest form."""
    design = resample.design
    if isinstance(design, LikelihoodDesign):
        if design.effects:
            return AbsorbedProblem(resample, target, columns)
        return LikelihoodProblem(resample, target, columns, design.outcome)
    if resample.crossable:
        return GramProblem(resample, target, columns)
    return (SparseProblem if design.sparse else WideProblem)(resample, target, columns)
