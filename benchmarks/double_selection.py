"""Double selection and its bootstrap against the scikit-learn baseline, on one thread.

Run `python -m benchmarks.double_selection [part of a design's label]`.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import econshrink as es

from . import baseline
from .problems import problems
from .timing import header, ms, race, row, times


def measure(label, data):
    y, d, X = pd.Series(data["y"]), pd.Series(data["d"]), pd.DataFrame(data["X"]).add_prefix("x")
    result = es.DoubleSelection(**data).fit(guard=False)
    agree = np.isclose(result.params.iloc[0], baseline.double_selection(**data)[0], rtol=1e-7)
    peer, arrays, errors, frames = race(
        lambda: baseline.double_selection(**data),
        lambda: es.DoubleSelection(**data).fit(guard=False).params,
        lambda: es.DoubleSelection(**data).fit(guard=False).bse,
        lambda: es.DoubleSelection(y, d, X).fit(guard=False).params,
    )
    few, many = int(np.clip(0.3 / peer, 2, 200)), int(np.clip(12 / peer, 16, 2000))
    peer_draws, one, two = race(
        lambda: baseline.bootstrap(**data, reps=few),
        lambda: result.bootstrap(many, n_jobs=1),
        lambda: result.bootstrap(many, n_jobs=2),
        least=3,
    )
    draw = one / many
    row(
        label + ("" if agree else " (estimates differ)"),
        *(ms(arrays), times(peer / arrays), times(peer / errors), times(peer / frames)),
        *(ms(draw), times(peer_draws / few / draw), f"{one / two:.2f}x"),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # scikit-learn's, on the collinear designs
    header("Design", "Fit, ms", "Fit", "With HC3", "From frames", "Draw, ms", "Draw", "Two jobs")
    with threadpool_limits(1):
        for label, data in problems(*sys.argv[1:]):
            measure(label, data)
