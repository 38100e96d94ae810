"""How every kernel is compiled: serial, without the GIL, cached, and announced."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

logger = logging.getLogger("epitomic")

ZERO = cast(int, np.intp(0))  # a literal 0 would have the step that it is passed to compiled again

# Kernels allocate nothing, so they need no reference counts, which would cost a lock per call.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_KERNELS: set[object] = set()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile once per process
        compiled.enable_caching()
    _KERNELS.add(compiled)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "forceinline": True,
    }
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def announce_compiling() -> None:
    """Log a compilation, so that an interface can explain the wait."""
    logger.info("Compiling for this processor (some seconds, on first use only)")


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] in _KERNELS:
            announce_compiling()

    def on_end(self, ended: Any) -> None:
        """Say nothing: the work itself reports progress from here."""


event.register("numba:compile", _Announcer())
