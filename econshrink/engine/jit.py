"""How kernels run: as plain Python at first, and compiled once the work repays that.

Compiling takes far longer than a first fit. So a kernel that is not in the cache runs its source
as it stands, until that has cost too much. Both ways give the same numbers, to about 1e-12.

For that, a long loop is written ``for i in each(n)``, and a sum in it as ``total += summed(...)``.
Compiled, those are `range` and nothing. In Python, i is one slice, and numpy does the loop.
"""

import gc
import math
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from time import perf_counter
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import overload, register_jitable

from .linking import HelperCompiler

# numba notices a change to a kernel's own file but not to a callee's. Its cache files are named
# after the function, so a checksum of the whole engine in that name retires stale machine code.
# It covers arrays.py too, as the constants that a kernel reads are frozen into its code.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "arrays.py"]
_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

_KERNELS: set[object] = set()
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},  # vectorizes sums, and keeps NaN and infinity
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels never allocate; without reference counts they build and run faster
}
_HELPING = _OPTIONS | {"pipeline_class": HelperCompiler, "no_cpython_wrapper": True}


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function. Unlike njit, this does not recompile it for each constant."""
    return cast(Function, register_jitable(**_HELPING)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A large helper with one caller. Each level of calls optimizes all below it once more."""
    vars(function).update(py_func=function, targetoptions={"inline": "always"})
    return helper(function)


def in_python[Function: Callable[..., Any]](
    body: Callable[..., Any], inline: bool = False
) -> Callable[[Function], Function]:
    """A helper whose loops numpy has ready, as `body`."""

    def declare(function: Function) -> Function:
        overload(body, jit_options=_HELPING, strict=False)(lambda *_: function)
        if inline:
            vars(body).update(vars(inlined(function)))
        vars(body)["loops"] = function
        return cast(Function, body)

    return declare


# Compiled, math's functions return NaN or infinity. In Python only numpy's do, and take arrays.
@in_python(lambda x: np.sqrt(x))
def sqrt(x: float) -> float:
    return math.sqrt(x)


@in_python(lambda x: np.exp(x))
def exp(x: float) -> float:
    return math.exp(x)


@in_python(lambda x: np.log(x))
def log(x: float) -> float:
    return math.log(x)


@in_python(lambda n: (slice(n),))
def each(n: int) -> Iterable[Any]:
    return range(np.uint64(n))  # or else numba's test for negative indices stops vectorization


@in_python(lambda n: (np.arange(n),) * bool(n))
def numbered(n: int) -> Iterable[Any]:
    """As `each`, for a loop that does sums with i."""
    return range(n)


@in_python(lambda x: np.add.reduce(x))
def summed(x: Any) -> float:
    return x  # type: ignore[no-any-return]


@in_python(lambda test, yes, no: np.where(test, yes, no))
def either(test: Any, yes: Any, no: Any) -> Any:
    return yes if test else no


class _Overdue(Exception):
    pass


_DEADLINE = ContextVar("deadline", default=math.inf)


def _check_deadline() -> None:
    if perf_counter() > _DEADLINE.get():
        raise _Overdue


@in_python(_check_deadline)
def may_restart() -> None:
    """Mark a point at which a slow run in Python may be given up, and its kernel called afresh."""


class _Patience:
    """Whether kernels may still run as Python."""

    left = True


def compile_from_now() -> None:
    """Say that long work lies ahead, all of which must run in one way."""
    _Patience.left = False


def kernel[Function: Callable[..., Any]](
    patience: float = 0.0,
    cost: Callable[..., float] = lambda *_: 0.0,
    state: Callable[..., Iterable[Any]] = lambda *_: (),
) -> Callable[[Function], Function]:
    """Declare a function that Python calls.

    It runs as Python for `patience` seconds in all. `cost` guesses the seconds of one such call.
    `state` lists the arrays to put back if that call is given up.
    """

    def declare(function: Function) -> Function:
        plain = np.errstate(all="ignore")(function)  # as machine code divides by zero in silence
        if numba.config.DISABLE_JIT:
            return plain
        source, spent = vars(function).get("loops", function), 0.0
        source.__qualname__ += f"_{_CHECKSUM:08x}"
        compiled = numba.njit(nogil=True, **_OPTIONS)(source)

        @wraps(function, updated=())
        def run(*arguments: Any) -> Any:
            nonlocal spent
            if _Patience.left and spent < patience:
                if (spent == 0 and _cached(compiled)) or spent + cost(*arguments) > patience:
                    spent = math.inf
                else:
                    start, saved = perf_counter(), [(a, a.copy()) for a in state(*arguments)]
                    with suppress(_Overdue), _DEADLINE.set(start + patience - spent):
                        answer = plain(*arguments)
                        spent += perf_counter() - start
                        return answer
                    spent = math.inf
                    for array, before in saved:
                        array[...] = before
            return compiled(*arguments)

        _KERNELS.add(compiled)
        try:
            compiled.enable_caching()
            # Loading needs none of numba's own functions, which are slow to import.
            compiled._cache.load_overload = compiled._cache._load_overload
        except RuntimeError:
            _notice.kept = False
        overload(run, jit_options=_HELPING, strict=False)(lambda *_: source)
        return cast(Function, run)

    return declare


def _cached(compiled: Any) -> bool:
    return _notice.kept and bool(compiled._cache._cache_file._load_index())


def _is_kernel(compilation: Any) -> bool:
    return compilation.data["dispatcher"] in _KERNELS


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, when a kernel compiles. Collecting garbage would lengthen it."""

    kept = True
    shown = False
    collects = False

    def on_start(self, compilation: Any) -> None:
        if not _is_kernel(compilation):
            return
        self.collects = gc.isenabled()
        gc.disable()
        if self.shown:
            return
        self.shown = True
        then = "Later runs reuse the result."
        if not self.kept:
            then = "Set NUMBA_CACHE_DIR to a writable folder to keep the result."
        notice = f"econshrink: compiling for this machine, about half a minute. {then}"
        print(notice, file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        if _is_kernel(compilation) and self.collects:
            gc.enable()


_notice = _Notice()
event.register("numba:compile", _notice)
