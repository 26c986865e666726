"""How kernels are compiled and cached.

With NUMBA_DISABLE_JIT=1 they run as plain Python, for a debugger, and give the same numbers.
"""

import math
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

COMPILED = not numba.config.DISABLE_JIT
# Kernels take these from here. Compiled, math's return NaN or infinity; in Python only numpy's do.
sqrt: Callable[[float], float] = math.sqrt if COMPILED else np.sqrt
exp: Callable[[float], float] = math.exp if COMPILED else np.exp
log: Callable[[float], float] = math.log if COMPILED else np.log

# numba notices a change to a kernel's own file but not to a callee's. Its cache files are named
# after the function, so a checksum of the whole engine in that name retires stale machine code.
# It covers arrays.py too, as the constants that a kernel reads are frozen into its code.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "arrays.py"]
_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},  # vectorizes sums, and keeps NaN and infinity
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels never allocate; without reference counts they build and run faster
}


def helper(function: _Function) -> _Function:
    """Let kernels call a function. Unlike njit, this does not recompile it for each constant."""
    return cast(_Function, register_jitable(**_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """A large helper with one caller. Each level of calls optimizes all below it once more."""
    return cast(_Function, numba.njit(inline="always", **_OPTIONS)(function))


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and keep it on disk if any folder is writable."""
    if not COMPILED:  # machine code divides by zero, and wraps integers, in silence
        return np.errstate(all="ignore")(function)
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        _notice.kept = False
    return cast(_Function, compiled)


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, when a kernel is not in the cache."""

    kept = True
    shown = False

    def on_start(self, compilation: Any) -> None:
        module = getattr(compilation.data["dispatcher"], "__module__", None) or ""
        if self.shown or not module.startswith(__package__):
            return
        self.shown = True
        then = "Later runs reuse the result."
        if not self.kept:
            then = "Set NUMBA_CACHE_DIR to a writable folder to keep the result."
        notice = f"econshrink: compiling for this machine, up to half a minute. {then}"
        print(notice, file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)
