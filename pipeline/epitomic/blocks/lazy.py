"""A plan as a dask graph, whose chunks are whole numbers of tiles."""

import operator
import uuid
from math import prod
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from epitomic.blocks.plan import Plan
from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.source import ArrayLike, Source

_CHUNK_VALUES = 2**20


def lazy_outputs(plan: Plan, source: Source) -> dict[str, ArrayLike]:
    """Return each output as a dask array with a last axis for values."""
    reach, name = plan.task.reach, f"epitomic-{uuid.uuid4().hex}"
    halo = plan.with_frames(tuple(map(max, reach.before, reach.after)))
    chunks = tuple(map(_cut, plan.shape, _chunk_shape(plan), halo))
    shrink = plan.with_frames(reach.shrink)
    inputs = [(*sizes[:-1], sizes[-1] + less) for sizes, less in zip(chunks, shrink, strict=True)]
    raw = _channels_last(source, inputs)
    overlapped = da.overlap.overlap(raw, dict(enumerate((*halo, 0))), "none", allow_rechunk=False)
    shared = delayed((plan, chunks, halo), name=f"{name}-plan", traverse=False)
    computed = da.map_blocks(_compute, overlapped, shared, name=name, meta=raw._meta, dtype=object)
    return {
        key: computed.map_blocks(
            operator.getitem,
            key,
            chunks=(*chunks, (plan.depth(output),)),
            meta=np.empty((0,) * raw.ndim, output.dtype),
        )
        for key, output in plan.task.outputs.items()
    }


def _chunk_shape(plan: Plan) -> Shape:
    """Double the tile, innermost axes first, up to about a million values."""
    sides, frames = list(plan.tile), len(plan.shape) - len(plan.task.reach.after)
    while prod(map(min, sides, plan.shape)) * plan.channels < _CHUNK_VALUES:
        growable = [axis for axis, side in enumerate(sides) if side < plan.shape[axis]]
        if not growable:
            break
        sides[min(growable[::-1], key=lambda axis: (axis < frames, sides[axis]))] *= 2
    return tuple(sides)


def _cut(length: int, side: int, halo: int) -> Shape:
    """Return chunk sizes. A last one that is thinner than the halo joins its neighbour."""
    whole, rest = divmod(length, side)
    if whole and rest < max(halo, 1):
        return (side,) * (whole - 1) + (side + rest,)
    return (side,) * whole + (rest,)


def _channels_last(source: Source, chunks: list[Shape]) -> Any:
    axis, array = source.axes.channel_axis, source.array
    wanted = tuple(chunks if axis is None else [*chunks[:axis], (source.channels,), *chunks[axis:]])
    if not isinstance(array, da.Array):
        array = da.from_array(array, wanted, name=False, meta=np.empty(0, array.dtype))
    array = array.rechunk(wanted)
    return array[..., None] if axis is None else da.moveaxis(array, axis, -1)


def _compute(
    raw: Array, shared: tuple[Plan, tuple[Shape, ...], Shape], block_id: Shape
) -> dict[str, Array]:
    plan, chunks, halo = shared
    starts = [i * sizes[0] for i, sizes in zip(block_id, chunks, strict=False)]
    region = tuple(
        slice(start, start + sizes[i])
        for start, sizes, i in zip(starts, chunks, block_id, strict=False)
    )
    origin = tuple(max(0, start - margin) for start, margin in zip(starts, halo, strict=True))
    return plan.compute(region, raw, origin)
