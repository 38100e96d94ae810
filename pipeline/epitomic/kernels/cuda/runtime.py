"""Compiling, launching, and arrays on the GPU."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numba.cuda
import numpy as np

from epitomic.kernels.arrays import Array, Triple
from epitomic.kernels.jit import Function, announce_compiling

cuda: Any = numba.cuda
DeviceArray = Any

# Pool threads prepare blocks side by side, and take turns on the GPU.
turn = threading.RLock()

single: Callable[[float], float] = np.float32  # type: ignore[assignment]
LN2, ZERO, ONE = single(np.log(2)), single(0), single(1)  # plain floats would bring float64
THREADS_PER_BLOCK = 128


def step(function: Function) -> Function:
    """Compile a function that only kernels call."""
    compiled: Function = cuda.jit(device=True)(function)
    return compiled


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function whose first argument says how many threads run it."""
    compiled = cuda.jit(function)

    def launch(count: int, *arguments: Any) -> None:
        if not getattr(compiled, "overloads", True):
            announce_compiling()
        threads = min(count, THREADS_PER_BLOCK)
        with turn:
            compiled[-(-count // threads), threads](count, *arguments)

    return launch


@step
def divide(value: int, size: int) -> tuple[int, int]:
    whole: Any = np.int64(np.uint32(value) // np.uint32(size))  # 64-bit division is slow on a GPU
    return whole, value - whole * size


@step
def unravel(index: int, shape: Triple) -> Triple:
    line, x = divide(index, shape[2])
    z, y = divide(line, shape[1])
    return z, y, x


@step
def at(array: DeviceArray, index: int) -> Any:
    """Return `array[index]`, without the test for a negative index."""
    return array[np.uint64(index)]


def upload(array: Array) -> DeviceArray:
    """Return a flat copy on the GPU."""
    with turn:
        return cuda.to_device(np.ascontiguousarray(array).ravel())


def download(array: DeviceArray) -> Array:
    with turn:
        return np.asarray(array.copy_to_host())


def empty(size: int, dtype: Any = np.float32) -> DeviceArray:
    with turn:
        return cuda.device_array(size, dtype)


class Resident:
    """Arrays that go to the GPU on first use in each process, so that they can be pickled."""

    def __init__(self, *arrays: Array) -> None:
        self._arrays = arrays

    @functools.cached_property
    def on_device(self) -> tuple[DeviceArray, ...]:
        return tuple(map(upload, self._arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, self._arrays
