"""Sums over sliding boxes, for a volume that arrives as one row of vectors at a time.

A window is the suffix of one run of `side` values plus the prefix of the next (van Herk's method).
That takes three additions whatever the side, and never subtracts, so float32 does not drift.
"""

from epitomic.kernels.arrays import LANES, Array, Triple, scratch
from epitomic.kernels.jit import step
from epitomic.kernels.simd import load, splat, store


def row_pitch(width: int, patch: Triple) -> int:
    """Return a row buffer's size: room to overrun, and odd so that rows share no cache sets."""
    return ((width + 2 * patch[2] + 4) | 1) * LANES


def new_history(height: int, pitch: int, patch: Triple) -> Array:
    """Return room for a row of zeros, one run of rows, and one run of planes."""
    return scratch((1 + patch[1] + (patch[0] > 1) * patch[0] * height) * pitch)


@step
def sum_boxes(row: Array, width: int, history: Array, z: int, y: int, patch: Triple) -> bool:
    """Take row (z, y). Once boxes end on it, replace it with their `width` sums and return True."""
    pitch = len(row) - LANES
    _sum_along(row, width, patch[2])
    _sum_across(row, width, history, pitch, y, patch[1])
    if y < patch[1] - 1:
        return False
    planes = (1 + patch[1] + (y - patch[1] + 1) * patch[0]) * pitch
    _sum_across(row, width, history, planes, z, patch[0])
    return z >= patch[0] - 1


@step
def _sum_along(row: Array, width: int, side: int) -> None:
    last = (side - 1) * LANES
    for run in range(0, width * LANES, side * LANES):
        suffix = prefix = splat(0.0)
        for i in range(run + last, run - 1, -LANES):
            suffix = suffix + load(row, i)
            store(row, i, suffix)
        for i in range(run + LANES, run + last + 1, LANES):
            prefix = prefix + load(row, i + last)
            store(row, i, prefix + load(row, i))


@step
def _sum_across(row: Array, width: int, history: Array, run: int, index: int, side: int) -> None:
    """Add the `side - 1` rows before this one. The run's first slot holds the running prefix."""
    if side == 1:
        return
    pitch, phase = len(row) - LANES, index % side
    slot, size = run + phase * pitch, width * LANES
    if phase == 0:
        for i in range(0, size, LANES):
            value = load(row, i)
            store(history, run + i, value)
            store(row, i, value + load(history, slot + pitch + i))
    elif phase < side - 1:
        for i in range(0, size, LANES):
            value = load(row, i)
            store(history, slot + i, value)
            value = value + load(history, run + i)
            store(history, run + i, value)
            store(row, i, value + load(history, slot + pitch + i))
    else:
        for i in range(0, size, LANES):
            value = load(row, i)
            store(history, slot + i, value)
            store(row, i, value + load(history, run + i))
        _to_suffixes(history, run, slot, pitch, size)


@step
def _to_suffixes(history: Array, run: int, last: int, pitch: int, size: int) -> None:
    for slot in range(last - pitch, run, -pitch):
        for i in range(slot, slot + size, LANES):
            store(history, i, load(history, i) + load(history, i + pitch))
