"""The outcome, predicted out of fold by a ridge and a lasso, stacked."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core import parallel
from econshrink.core.design.dependence import group_sums, recode
from econshrink.core.design.design import OUTCOME, Design
from econshrink.core.design.rank import net, orthonormal, squares
from econshrink.core.design.resample import Folds, Resample
from econshrink.core.lasso.equation import Selection
from econshrink.core.lasso.penalties import ALONG_PATH, Penalty
from econshrink.core.lasso.pose import pose
from econshrink.core.lasso.ridge import RidgePenalty

# Of the usual grids. The error is flat near its least, and the ridge serves for dense fits.
_LEVELS = {"ridge": slice(0, None, 4), "lasso": slice(0, 64, 4)}
_STEPS = 50  # of the grid on which the two weights are chosen
_DIGITS = 8  # to which blocks are compared when they are put in order
_LEAST_BLOCKS = 4
# With fewer blocks, the best of many predictions is partly luck, which the residuals would take for
# precision. Each fold's choice is then made without it, at five times the work.
_MANY_BLOCKS = 200
_SPLITS, _NESTED_SPLITS = 5, 2
# Weights are multiplied by 1 - 4 / t^2, where t tests for any predictive power. With a few dozen
# villages, useless controls would otherwise widen the estimate's spread by up to a tenth.
_DOUBT = 4.0


@record
class Prediction:
    """The part of the outcome that the candidates predict."""

    values: Floats  # in the data's units, times the root weights
    selections: list[Selection]  # the ridge's and the lasso's
    weights: Floats  # on those two; the mean over the folds


@record
class _Choice:
    """A level for each penalty, and a weight."""

    lams: Sequence[Floats]
    weights: Floats


@record
class _Task:
    """One prediction problem. The treatments have no penalty, and no part in the prediction."""

    design: Design
    treatments: Ints
    penalties: Sequence[Penalty]
    grids: Sequence[Floats]
    blocks: Ints

    def fit(self, train: Resample, lams: Sequence[Floats]) -> Floats:
        """Coefficients: a row for each level of the ridge, and then of the lasso."""
        problem = pose(train, OUTCOME, self.penalties[0].columns)
        pairs = zip(self.penalties, lams, strict=True)
        found = np.vstack([each.on(problem).solve(problem, own, ALONG_PATH) for each, own in pairs])
        coef = problem.finish(found, found[:, :0])[0]
        coef[:, self.treatments] = 0.0
        return coef

    def write(self, coef: Floats, test: Resample, out: Floats) -> None:
        for levels, rows, fitted in self.design.values.combine_in_blocks(coef, test.rows):
            out[levels, rows] = fitted.clip(-self.reach[rows], self.reach[rows])

    @cached_property
    def reach(self) -> Floats:
        """No prediction goes further than the outcome itself does."""
        root, arms = np.sqrt(self.design.weights), orthonormal(self.design.values[self.treatments])
        return np.asarray(root * np.abs(net(self.design.values[OUTCOME], arms[0]) / root).max())

    def choices(self, folds: Folds, nested: bool) -> list[_Choice]:
        """Each fold's, by cross-validation over all the folds or, if `nested`, over the others."""
        count, shape = len(folds), (sum(map(len, self.grids)), self.design.n)
        if not nested:
            found = np.zeros(shape)
            for train, test in folds:
                self.write(self.fit(train, self.grids), test, found)
            return [self._best(found, np.arange(self.design.n))] * count
        pairs = combinations(range(count), 2)
        fits = {(i, j): self.fit(folds[i][0].without(folds[j][1]), self.grids) for i, j in pairs}
        choices, found = [], np.zeros(shape)
        for i, (train, _) in enumerate(folds):
            for j in set(range(count)) - {i}:
                self.write(fits[min(i, j), max(i, j)], folds[j][1], found)
            choices.append(self._best(found, train.rows))
        return choices

    def _best(self, found: Floats, rows: Ints) -> _Choice:
        """Weights are not negative and add up to at most one, so no prediction is an option."""
        arms = orthonormal(self.design.values[self.treatments].take(rows, axis=1))[0]
        y, found = net(self.design.values[OUTCOME][rows], arms), net(found[:, rows], arms)
        first, errors = len(self.grids[0]), squares(found - y)
        best = [int(np.argmin(errors[:first])), first + int(np.argmin(errors[first:]))]
        found, (low, high) = found[best], np.triu_indices(_STEPS + 1)
        tried = np.c_[low, high - low] / _STEPS
        gains = 2 * tried @ (found @ y) - np.sum(tried @ (found @ found.T) * tried, axis=1)
        weights = tried[np.argmax(gains)]
        by_block = np.bincount(self.blocks[rows], y * (weights @ found))
        t2 = by_block.sum() ** 2 / max(by_block.var() * np.count_nonzero(by_block), TINY)
        lams = np.concatenate(self.grids)[best, None]
        return _Choice(lams=list(lams), weights=weights * max(1 - _DOUBT / max(t2, TINY), 0.0))


@record
class Stacking:
    """How to predict. Each block's rows are predicted from the other folds."""

    blocks: Ints  # of the full sample's rows
    candidates: Flags
    folds: int
    splits: int | None
    seed: int

    def predict(self, design: Design, treatments: Ints) -> Prediction:
        columns = np.flatnonzero(self.candidates & (design.scale > 0))
        blocks = _in_order(design, recode(self.blocks[design.origin[0]]), columns)
        if not len(columns) or blocks.max() + 1 < _LEAST_BLOCKS:
            return Prediction(values=np.zeros(design.n), selections=[], weights=np.zeros(2))
        weights = np.r_[np.zeros(len(treatments)), np.ones(len(columns))]
        lasso = Penalty(columns=np.r_[treatments, columns], weights=weights)
        penalties = RidgePenalty(columns=lasso.columns, weights=weights, l1_ratio=0.0), lasso
        problem = pose(Resample(design), OUTCOME, lasso.columns)
        pairs = zip(penalties, _LEVELS.values(), strict=True)
        grids = [penalty.on(problem).grid(problem)[levels] for penalty, levels in pairs]
        task = _Task(
            design=design, treatments=treatments, penalties=penalties, grids=grids, blocks=blocks
        )
        total, used, made = np.zeros((2, design.n)), np.zeros((2, len(design.scale)), bool), []
        for (train, test), choice in self._folds(task):
            made.append(choice)
            if choice.weights.any():
                coef = task.fit(train, choice.lams) * choice.weights[:, None]
                task.write(coef.sum(axis=0, keepdims=True), test, total[1:])
                total[0, test.rows] += total[1, test.rows]
                used |= coef != 0
        count = min(self.folds, blocks.max() + 1)
        lams = np.median([choice.lams for choice in made], axis=0).ravel()
        selections = [
            Selection(
                target=OUTCOME,
                name=f"{design.names[OUTCOME]} ({name})",
                rule=f"{count}-fold CV",
                selected=selected,
                lam=float(lam),
                n_candidates=len(columns),
            )
            for name, selected, lam in zip(_LEVELS, used, lams, strict=True)
        ]
        return Prediction(
            values=design.cleared(total[:1])[0] * (design.scale[OUTCOME] * count / len(made)),
            selections=selections,
            weights=np.mean([choice.weights for choice in made], axis=0),
        )

    def _folds(self, task: _Task) -> Iterator[tuple[tuple[Resample, Resample], _Choice]]:
        """Those of every split. With many blocks, the first split's choice serves them all."""
        count, choices = int(task.blocks.max()) + 1, list[_Choice]()
        nested = count < _MANY_BLOCKS
        for split in range(self.splits or (_NESTED_SPLITS if nested else _SPLITS)):
            labels = parallel.stream(self.seed, split).permutation(count) % self.folds
            folds = Resample(task.design).folds(labels[task.blocks])
            choices = task.choices(folds, nested) if nested or not choices else choices
            yield from zip(folds, choices, strict=True)


def _in_order(design: Design, blocks: Ints, columns: Ints) -> Ints:
    """Number the blocks by their own values, so that the order of the rows changes no fold."""
    sizes = np.array([design.values[OUTCOME] ** 2, squares(design.values[columns].T)])
    keys = group_sums(sizes, blocks) / np.bincount(blocks) / [[1], [max(len(columns), 1)]]
    return np.argsort(np.lexsort(keys.round(_DIGITS)))[blocks]
