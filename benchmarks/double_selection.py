"""Double selection and its bootstrap against the scikit-learn baseline, on one thread.

Run `python -m benchmarks.double_selection [part of a design's label]`.
"""

import sys
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import econshrink as es

from . import baseline
from .problems import problems
from .timing import header, ms, race, row, times


def measure(label, data):
    """Fits include their HC3 errors, which the baseline lacks."""
    result = es.DoubleSelection(**data).fit()
    published = result.unguarded
    agree = np.isclose(published.params.iloc[0], baseline.double_selection(**data)[0], rtol=1e-7)
    peer, *fits = race(
        lambda: baseline.double_selection(**data),
        lambda: es.DoubleSelection(**data).fit().bse,
        lambda: es.DoubleSelection(**data).fit(guard=False).bse,
    )
    few, many = int(np.clip(0.3 / peer, 2, 200)), int(np.clip(3 / peer, 16, 1000))
    peer_draws, *draws, two = race(
        lambda: baseline.bootstrap(**data, reps=few),
        lambda: result.bootstrap(many, n_jobs=1),
        lambda: published.bootstrap(many, n_jobs=1),
        lambda: result.bootstrap(many, n_jobs=2),
        least=2,
    )
    row(
        label + ("" if agree else " (estimates differ)"),
        *(ms(fits[0]), *(times(peer / each) for each in fits)),
        *(ms(draws[0] / many), *(times(peer_draws / few / (each / many)) for each in draws)),
        times(draws[0] / two),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # scikit-learn's, on the collinear designs
    header(
        "Design", "Fit, ms", "Default", "Published", "Draw, ms", "Default", "Published", "Two jobs"
    )
    with threadpool_limits(1):
        for label, data in problems(*sys.argv[1:]):
            measure(label, data)
