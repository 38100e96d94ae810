"""Threads that work together. The simulator has no warps, so there a warp is one thread."""

import os

import numpy as np

from epitomic.kernels.cuda.runtime import cuda, step

_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"
_ALL = np.uint32(0xFFFFFFFF)

WARP, TEAM = (1, 1) if _SIMULATED else (32, 8)  # a team shares one dot product


@step
def wait() -> None:
    if WARP > 1:
        cuda.syncwarp(_ALL)


@step
def anyone(holds: bool) -> bool:
    return bool(cuda.any_sync(_ALL, holds)) if WARP > 1 else holds


@step
def total(value: float, threads: int) -> float:
    """Return to each of a run of threads the sum of their values."""
    while threads > 1:
        threads //= 2
        value += cuda.shfl_xor_sync(_ALL, value, threads)
    return value


@step
def best(value: float, place: int) -> tuple[float, int]:
    """Return to every thread the highest value, and the first place that has it."""
    threads = WARP
    while threads > 1:
        threads //= 2
        other = cuda.shfl_xor_sync(_ALL, value, threads)
        there = cuda.shfl_xor_sync(_ALL, np.int32(place), threads)
        if other > value or (other == value and there < place):
            value, place = other, there
    return value, place
