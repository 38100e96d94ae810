"""Sums over sliding boxes, for a volume that arrives as one row of vectors at a time.

A window is the suffix of one run of `side` values plus the prefix of the next (van Herk's method).
That takes three additions whatever the side, and never subtracts, so float32 does not drift.
"""

from typing import NamedTuple

from epitomic.kernels.arrays import LANES, Array, Triple, scratch
from epitomic.kernels.jit import step
from epitomic.kernels.simd import Vector, load, splat, store

OVERRUN = 2 * LANES  # pixels past the end of a row that kernels may touch


class Rows(NamedTuple):
    """Rows of `pitch` floats. The history has one of zeros, a run along y, and runs along z."""

    sums: Array
    history: Array
    pitch: int


class Slots(NamedTuple):
    """Where in the history a row goes, and what it is added to."""

    own: int
    before: int  # the prefix without this row
    prefix: int  # the run's first slot, whose suffix is never needed
    suffix: int  # zero, if this row ends its run


def new_rows(block: Triple, patch: Triple) -> Rows:
    pitch = (
        (block[2] + 2 * patch[2] + OVERRUN) | 1
    ) * LANES  # odd, so that rows share no cache sets
    count = 1 + patch[1] + (patch[0] > 1) * patch[0] * block[1]
    return Rows(scratch(pitch), scratch(count * pitch), pitch)


@step
def slots_of(index: int, side: int, run: int, pitch: int) -> Slots:
    phase = index % side
    own = run + phase * pitch
    return Slots(own, run if phase else 0, run, own + pitch if phase < side - 1 else 0)


@step
def push(history: Array, slots: Slots, i: int, value: Vector) -> None:
    """Record one vector of a row."""
    store(history, slots.own + i, value)
    store(history, slots.prefix + i, value + load(history, slots.before + i))


@step
def end_run(rows: Rows, slots: Slots, width: int) -> None:
    """If a pushed row ends its run, turn the run into suffixes."""
    if slots.suffix == 0:
        for slot in range(slots.own - rows.pitch, slots.prefix, -rows.pitch):
            for i in range(slot, slot + width * LANES, LANES):
                store(rows.history, i, load(rows.history, i) + load(rows.history, i + rows.pitch))


@step
def sum_boxes(
    rows: Rows, slots: Slots, width: int, z: int, y: int, patch: Triple, extra: Vector
) -> bool:
    """Once boxes end on row (z, y), leave their `width` sums, plus `extra`, and return True."""
    if y < patch[1] - 1:
        return False
    if patch[2] == 8:  # the default, for which the compiler can then unroll the loops
        _sum_along(rows, slots, width, 8, extra)
    else:
        _sum_along(rows, slots, width, patch[2], extra)
    if patch[0] > 1:
        run = (1 + patch[1] + (y - patch[1] + 1) * patch[0]) * rows.pitch
        planes = slots_of(z, patch[0], run, rows.pitch)
        for i in range(0, width * LANES, LANES):
            push(rows.history, planes, i, load(rows.sums, i))
            store(rows.sums, i, _column(rows.history, planes, i))
        end_run(rows, planes, width)
    return z >= patch[0] - 1


@step
def _column(history: Array, slots: Slots, i: int) -> Vector:
    return load(history, slots.prefix + i) + load(history, slots.suffix + i)


@step
def _sum_along(rows: Rows, slots: Slots, width: int, side: int, extra: Vector) -> None:
    last = (side - 1) * LANES
    for run in range(0, width * LANES, side * LANES):
        suffix, prefix = extra, splat(0.0)
        for i in range(run + last, run - 1, -LANES):
            suffix = suffix + _column(rows.history, slots, i)
            store(rows.sums, i, suffix)
        for i in range(run + LANES, run + last + 1, LANES):
            prefix = prefix + _column(rows.history, slots, i + last)
            store(rows.sums, i, prefix + load(rows.sums, i))
