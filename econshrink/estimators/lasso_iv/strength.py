"""How strong the instruments in use are."""

import numpy as np

from econshrink.arrays import TINY, Flags, Floats, Ints, record
from econshrink.core.design.dependence import readings
from econshrink.core.design.design import Design
from econshrink.core.design.rank import ROUNDING, net, orthonormal, span, squares
from econshrink.core.inference.covariance import small_sample, variance_of

_MOST_CHECKED = 2000  # controls, past which fitting all of them would cost more than the estimate
_SINGULAR = 10 * ROUNDING  # a Gram matrix's relative eigenvalues below this are rounding error
_SPANNED = 1e-9  # share of the instruments' variance; the normal equations leave about this much


@record
class FirstStage:
    """For each treatment, net of the controls in use."""

    params: Floats  # OLS coefficients, a row for each instrument in use
    partial_r2: Floats
    effective_f: Floats


def first_stage(
    design: Design, treatments: Ints, controls: Flags, instruments: Flags
) -> FirstStage:
    """The F statistic is Montiel Olea and Pflueger's (2013).

    With several treatments, it is taken on what the others leave of each, as in Sanderson and
    Windmeijer (2016).
    """
    basis, count = orthonormal(design.values[controls])[0], len(treatments)
    d, z = net(design.values[treatments], basis), net(design.values[instruments], basis)
    excluded, strength = span(z, design.n), np.zeros(count)
    moments, rank = d @ excluded.T, len(excluded)
    free = design.n - design.absorbed - len(basis) - rank
    for t in range(count if rank >= count else 0):
        others = np.arange(count) != t
        own = d[t] - np.linalg.lstsq(moments[others].T, moments[t])[0] @ d[others]
        terms = design.dependence.terms(excluded * net(own, excluded))
        traces = readings([squares(each).sum(keepdims=True) for each in terms])
        noise = variance_of(traces, conventional=True)[0] * small_sample(design, free)
        strength[t] = np.square(excluded @ own).sum() * rank / (rank - count + 1) / max(noise, TINY)
    coef = np.linalg.lstsq(z.T, d.T, ROUNDING**0.5)[0] * design.scale[treatments]
    return FirstStage(
        params=coef / design.scale[instruments, None],
        partial_r2=squares(moments) / np.maximum(squares(d), TINY),
        effective_f=strength,
    )


def spanned(design: Design, controls: Flags, instruments: Flags) -> bool:
    """Whether all the candidate controls together reproduce the instruments, with rows to spare."""
    if not 0 < controls.sum() < min(design.n - design.absorbed, _MOST_CHECKED):
        return False
    X, z = design.values[controls], design.values[instruments]
    left = z - np.linalg.lstsq(X @ X.T, X @ z.T, _SINGULAR)[0].T @ X
    return bool(np.square(left).mean() < _SPANNED)
