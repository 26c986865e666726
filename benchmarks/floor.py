"""Double selection against the work that it cannot avoid, on one thread.

Run `python -m benchmarks.floor`. A model must keep its own X, so it copies it once. Each round of
the two lassos must then multiply X by their residuals, and there are at least three rounds: the
start, the half penalty and the full one.
"""

import numpy as np
from threadpoolctl import threadpool_limits

import econshrink as es

from .problems import problems
from .timing import header, ms, race, row, times


def measure(label, y, d, X):
    residuals = np.array([y, d])

    def floor():
        own = X.copy()
        return [residuals @ own for _ in range(3)]

    ours, least = race(lambda: es.DoubleSelection(y, d, X).fit(guard=False).params, floor)
    row(label, ms(ours), ms(least), times(ours / least))


if __name__ == "__main__":
    header("Design", "Fit, ms", "Floor, ms", "Over the floor")
    with threadpool_limits(1):
        for label, data in problems(count=6):
            measure(label, **data)
