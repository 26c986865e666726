"""Bayesian variable selection with a point mass at zero and a conjugate normal slab."""

import itertools
from collections import Counter
from collections.abc import Callable
from functools import partial
from math import lgamma, log, log1p

import numpy as np

from econshrink.arrays import TINY, Floats, Ints, record
from econshrink.core import parallel
from econshrink.core.design.design import Design
from econshrink.engine import gibbs
from econshrink.engine.cholesky import new_factor
from econshrink.engine.subsets import Posterior as Posterior
from econshrink.engine.subsets import Sums, draw_coefficients, enumerate_subsets
from econshrink.errors import DataError

DRAWS = 10_000  # subsets kept, for intervals
PRECISION = 0.003  # the sampler's aim for every inclusion probability's Monte Carlo error
_MIXED = 1.01  # and for R-hat: the customary bar
_LEAST_WITHIN = 0.01  # R-hat's floor on a variance: a column that hardly flips cannot be far off
_BEST = 100  # likeliest subsets kept, for a table
_BATCHES = 16  # of each chain; the spread of their means gives the Monte Carlo error
_MOST_IN_GRAM = 5000  # candidates; their Gram matrix takes 200 MB
_MOST_MEMBERS = 2000  # of a subset, unless the rows allow more; a chain's memory grows with it
_MOST_VISITS = 5e8  # to columns, which limits the time of a chain that sets its own length
_MOST_UNIFORMS, _MOST_SWEEPS = 10**6, 1000  # in one call, to limit memory and to heed Ctrl-C
# An enumeration's part leaves 16 to 20 columns free, and fixes 3 if it can, to share out (tuned).
_LEAST_FREE, _MOST_FREE, _FIXED = 16, 20, 3
_START_SIZE, _START_SHARE = 50, 0.25  # a first subset's most columns: in all, and per row (tuned)
# Sweeps per batch in the first round, and at least in later ones; given a length, the first round
# is this many times shorter. A round grows by its shortfall times a margin, within limits (tuned).
_FIRST_LENGTH, _LEAST_LENGTH, _BURN_IN_RATIO = 8, 64, 10
_MARGIN, _LEAST_GROWTH, _MOST_GROWTH = 1.5, 2, 16

Subsets = list[Ints]


@record
class Averages:
    """Posterior summaries for the candidates, in the design's units."""

    inclusion: Floats
    mean: Floats
    spread: Floats
    best: list[tuple[tuple[int, ...], float]]  # subsets, with their probabilities
    subsets: Callable[[], Subsets]  # draws
    sweeps: int = 0  # kept from each chain
    diagnostics: Floats | None = None  # Monte Carlo error, effective sample size and R-hat


def posterior(
    design: Design,
    columns: Ints,
    g: float | None,
    variance: float | None,
    prior: float | tuple[float, float],
) -> Posterior:
    """Under Zellner's g or an independent slab, with flat priors on the rest and on log sigma."""
    p, df, order = len(columns), design.n - design.absorbed, np.r_[columns, 0]
    if df < 3:
        raise DataError(f"No degrees of freedom are left: {df} net of the unpenalized part.")
    sizes = np.arange(min(p, df - 1 if g else max(df, _MOST_MEMBERS)) + 1)
    if isinstance(prior, tuple):
        by_size = np.array([lgamma(prior[0] + k) + lgamma(prior[1] + p - k) for k in sizes])
    else:
        by_size = sizes * log(prior / (1 - prior))
    gram = rows = np.empty((0, 0))
    values = design.values[:]
    if p <= _MOST_IN_GRAM:
        whole = values if len(values) < 2 * p + 2 else values[order]
        gram = whole @ whole.T / design.n
        gram = gram[np.ix_(order, order)] if whole is values else gram
    else:
        rows = values[order] / design.n**0.5
    if g:
        return Posterior(gram, rows, by_size - sizes * log1p(g) / 2, 0.0, g / (1 + g), float(df))
    assert variance
    by_size = by_size - sizes * log(design.n * variance) / 2
    return Posterior(gram, rows, by_size, 1 / (design.n * variance), 1.0, float(df))


def enumerate_all(post: Posterior, n_jobs: int | None) -> Averages:
    """Visit all 2^p subsets, in parts that each fix the first few columns."""
    p = len(post.gram) - 1
    by_size = np.r_[post.by_size, np.full(p + 1 - len(post.by_size), -np.inf)]
    post = post._replace(by_size=by_size)
    first = max(p - _MOST_FREE, min(p - _LEAST_FREE, _FIXED), 0)
    start = by_size[0]  # the empty subset's log mass; no part far below it can matter
    tasks = [(part, start, np.empty(0)) for part in range(2**first)]
    n_jobs = n_jobs if first else 1
    parts = parallel.run(_sum_part, (post, first), tasks, n_jobs, label="models")
    references = np.array([reference for reference, _ in parts])
    factors = np.exp(references - references.max())
    moments = sum(f * sums.moments[0] for f, (_, sums) in zip(factors, parts, strict=True))
    assert isinstance(moments, np.ndarray)
    total = moments[p, p]
    mean = -post.shrink * moments[:p, p] / total
    variance = post.shrink**2 * moments.diagonal()[:p] / total - mean**2
    scores = np.concatenate([sums.best for _, sums in parts]) - references.max() - log(total)
    bits = np.concatenate([sums.best_subsets for _, sums in parts])
    best = [i for i in np.argsort(-scores, kind="stable")[:_BEST] if scores[i] > -np.inf]
    masses = factors * [sums.moments[0, p, p] for _, sums in parts]
    return Averages(
        inclusion=np.minimum(factors @ [sums.inclusion for _, sums in parts] / total, 1.0),
        mean=mean,
        spread=np.sqrt(np.maximum(variance, 0)),
        best=[(tuple(_members(bits[i])), float(np.exp(scores[i]))) for i in best],
        subsets=partial(_systematic_draws, post, first, references.max(), masses, n_jobs),
    )


def _members(bits: int) -> Ints:
    return np.flatnonzero(bits >> np.arange(62) & 1)  # bits of an int64


def _sum_part(post: Posterior, first: int, task: tuple[int, float, Floats]) -> tuple[float, Sums]:
    reference, sums = enumerate_subsets(post, _members(task[0]), first, *task[1:], _BEST)
    return reference, sums._replace(schur=sums.schur[:0].copy(), moments=sums.moments[:1].copy())


def _systematic_draws(
    post: Posterior, first: int, reference: float, masses: Floats, n_jobs: int | None
) -> Subsets:
    """The subsets at evenly spaced points of the cumulative posterior, by a second visit."""
    edges = np.r_[0, np.cumsum(masses)]
    marks = (np.arange(DRAWS) + 0.5) / DRAWS * edges[-1]
    pieces = np.split(marks, np.searchsorted(marks, edges[1:-1]))
    tasks = [(i, reference, piece - edges[i]) for i, piece in enumerate(pieces) if len(piece)]
    parts = parallel.run(_sum_part, (post, first), tasks, n_jobs)
    bits = np.concatenate([sums.marked for _, sums in parts])
    known = {each: _members(each) for each in np.unique(bits).tolist()}
    return [known[each] for each in bits[bits >= 0].tolist()]


def sample(
    post: Posterior, chains: int, sweeps: int | None, seed: int, n_jobs: int | None
) -> Averages:
    """Run chains in rounds, each the next one's burn-in, until one is precise enough."""
    p, room = len(post.gram) + len(post.columns) - 1, len(post.by_size) - 1
    rng = np.random.default_rng(seed)
    sizes = np.linspace(0, min(room, _START_SHARE * post.df, _START_SIZE), chains).astype(int)
    states: Subsets = [rng.choice(p, (size,), replace=False) for size in sizes]
    length = max(-(-sweeps // (_BURN_IN_RATIO * _BATCHES)), 1) if sweeps else _FIRST_LENGTH
    longest = max(int(_MOST_VISITS / (p * _BATCHES)), 2 * length)
    for turn in itertools.count():  # lengths at least double, so they soon reach `longest`
        tasks = [(state, length, chains * turn + c) for c, state in enumerate(states)]
        runs = parallel.run(_chain, (post, seed, chains), tasks, n_jobs, label="chains")
        states = [subsets[-1] for _, subsets in runs]
        batches = np.array([means for means, _ in runs])
        found = diagnose(batches[:, :, gibbs.CHANCE], batches[:, :, gibbs.COUNT], length)
        excess = max((found[0].max() / PRECISION) ** 2, (found[2].max() - 1) / (_MIXED - 1))
        if turn and (sweeps or excess <= 1 or length >= longest):
            break
        grown = length * min(max(_MARGIN * excess, _LEAST_GROWTH), _MOST_GROWTH)
        length = -(-sweeps // _BATCHES) if sweeps else min(max(int(grown), _LEAST_LENGTH), longest)
    chance, mean, square, _ = batches.mean(axis=(0, 1))
    subsets = [subset for _, each in runs for subset in each]
    visits = Counter(tuple(sorted(subset.tolist())) for subset in subsets).most_common(_BEST)
    return Averages(
        inclusion=chance,
        mean=mean,
        spread=np.sqrt(np.maximum(square - mean**2, 0)),
        best=[(subset, count / len(subsets)) for subset, count in visits],
        subsets=subsets.copy,
        sweeps=length * _BATCHES,
        diagnostics=found,
    )


def _chain(
    post: Posterior, seed: int, chains: int, task: tuple[Ints, int, int]
) -> tuple[Floats, Subsets]:
    """Return each batch's means, and evenly spaced subsets."""
    (members, length, k), room = task, len(post.by_size) - 1
    chain, rng, subsets = gibbs.new_chain(post, members), parallel.stream(seed, k), list[Ints]()
    p = len(chain.slot) - 1
    totals = np.zeros((_BATCHES, 4, p))
    calls = -(-length // min(max(_MOST_UNIFORMS // p, 1), _MOST_SWEEPS))
    kept = np.empty((min(-(-DRAWS // (chains * _BATCHES * calls)), length // calls), room + 1), int)
    for batch in totals:
        for call in range(calls):
            uniforms = rng.random(((length + call) // calls, p + 2))
            gibbs.run_sweeps(post, chain, uniforms, batch, kept)
            rows = kept[:, : chain.size[1] + 1].copy()
            subsets += [row[1 : size + 1] for row, size in zip(rows, rows[:, 0], strict=True)]
    if post.ridge and chain.size[1] == room < p:
        raise DataError(
            f"The posterior reaches models of {room:,} columns, which is the sampler's limit. "
            "Lower inclusion_prior, or raise slab_variance."
        )
    return totals / length, subsets


def diagnose(chances: Floats, indicators: Floats, length: int) -> Floats:
    """From means by chain, batch and column: Monte Carlo error, effective size and split R-hat.

    The first is that of the mean of `chances`. The others are those of the raw indicators.
    """
    chains, batches, p = chances.shape
    count, share = chains * batches, indicators.mean(axis=(0, 1))
    error = chances.reshape(count, p).std(axis=0, ddof=1) / count**0.5
    variance = indicators.reshape(count, p).var(axis=0, ddof=1)
    total = share * (1 - share)
    size = np.where(variance > 0, total / np.maximum(variance, TINY), length)
    halves = indicators.reshape(2 * chains, batches // 2, p).mean(axis=1)
    within = (halves * (1 - halves)).mean(axis=0)
    rhat = np.sqrt(1 + halves.var(axis=0, ddof=1) / np.maximum(within, _LEAST_WITHIN))
    return np.array([error, np.minimum(size, length) * count, rhat])


def coefficient_draws(
    post: Posterior, subsets: Subsets, seed: int
) -> tuple[Ints, Ints, Floats, Floats]:
    """Return sparse rows of coefficients (starts, columns, values), and each sigma^2 / n."""
    sizes, rng = [len(subset) for subset in subsets], np.random.default_rng([seed, 1])
    starts, members, room = np.r_[0, np.cumsum(sizes)], np.concatenate(subsets), max(sizes) + 1
    coef, variances = rng.standard_normal(len(members)), rng.chisquare(post.df, len(sizes))
    factor = new_factor(room, np.empty(room))
    draw_coefficients(post, starts, members, factor, np.empty((room, room)), coef, variances)
    return starts, members, coef, variances
