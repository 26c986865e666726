"""Times rivals in turn, so that a busy moment hits them alike, and prints Markdown tables."""

import time

import numpy as np

from econshrink.engine.jit import compile_from_now

compile_from_now()  # or else the first rows would time kernels that still run as Python


def race(*rivals, seconds=1.0, least=5, warm=True):
    """Return each rival's median seconds for a call, after one call to warm up."""
    for rival in rivals if warm else ():
        rival()
    times, start = [], time.perf_counter()
    while len(times) < least or time.perf_counter() - start < seconds:
        times.append([_once(rival) for rival in rivals])
    return np.median(times, axis=0)


def _once(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def header(*labels):
    print()
    row(*labels)
    row("---", *["---:"] * (len(labels) - 1))


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def ms(seconds):
    return f"{seconds * 1e3:,.3g}" if seconds < 0.1 else f"{seconds * 1e3:,.0f}"


def times(ratio):
    return f"{ratio:.1f}x"
