"""A plan as a dask graph, with one task for each block and none for halos or rechunking."""

import operator
import uuid
from dataclasses import dataclass
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from epitomic.blocks.plan import Plan
from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.source import ArrayLike, Region, Source

Chunks = tuple[Shape, ...]


def lazy_outputs(plan: Plan, source: Source) -> dict[str, ArrayLike]:
    """Return each output as a dask array whose chunks are whole numbers of tiles."""
    chunks = da.core.normalize_chunks(plan.block, plan.shape)
    blocks = _from_chunks if isinstance(source.array, da.Array) else _from_store
    computed = blocks(plan, source, chunks, f"epitomic-{uuid.uuid4().hex}")
    axes, values = tuple(range(len(chunks))), len(chunks)
    results = {}
    for name, output in plan.task.outputs.items():
        own = plan.with_values(output, axes, values)
        results[name] = da.blockwise(
            *(operator.getitem, own, computed, axes, name, None),
            new_axes={values: plan.depth(output)} if values in own else None,
            meta=np.empty((0,) * len(own), output.dtype),
        )
    return results


def _once(name: str, *parts: Any) -> Any:
    """Make the model a node of its own, so that it goes to each worker once."""
    return delayed(parts, name=f"{name}-plan", traverse=False)


def _region(plan: Plan, index: Shape) -> Region:
    return tuple(
        slice(at * side, min((at + 1) * side, size))
        for at, side, size in zip(index, plan.block, plan.shape, strict=True)
    )


def _from_store(plan: Plan, source: Source, chunks: Chunks, name: str) -> Any:
    """Each block reads its own region, halo included."""
    meta = np.empty((0,) * len(chunks), object)
    return da.map_blocks(_read, _once(name, plan, source), name=name, chunks=chunks, meta=meta)


def _read(shared: tuple[Plan, Source], block_id: Shape) -> dict[str, Array]:
    plan, source = shared
    return plan.read_and_compute(source, _region(plan, block_id))


@dataclass(frozen=True)
class _Overlap:
    """Along one axis: the part of an input chunk that a block needs, and its place in the block."""

    chunk: int
    taken: slice
    place: slice


def _from_chunks(plan: Plan, source: Source, chunks: Chunks, name: str) -> Any:
    """Each block depends directly on the input chunks that it touches."""
    axis, array = source.axes.channel_axis, source.array
    array = array if axis is None else da.moveaxis(array, axis, -1)
    overlaps = [_along(plan, at, sizes) for at, sizes in enumerate(array.chunks)]
    shared = _once(name, plan, overlaps)
    layer: dict[Any, Task] = {}
    for index in np.ndindex(*map(len, chunks)):
        touched = ([each.chunk for each in along] for along in _of_block(overlaps, index))
        inputs = (TaskRef((array.name, *at)) for at in product(*touched))
        layer[name, *index] = Task((name, *index), _join, TaskRef(shared.key), index, *inputs)
    graph = HighLevelGraph.from_collections(name, layer, [array, shared])
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), object))


def _along(plan: Plan, axis: int, sizes: Shape) -> list[list[_Overlap]]:
    """Return the overlaps of each block along an axis. Channels are one block."""
    ends = np.cumsum(sizes)
    if axis == len(plan.shape):
        return [_overlaps(slice(0, plan.channels), ends)]
    count = -(-plan.shape[axis] // plan.block[axis])
    regions = (_region(plan, (at,) * len(plan.shape)) for at in range(count))
    return [_overlaps(plan.needs(region)[axis], ends) for region in regions]


def _overlaps(needed: slice, ends: Array) -> list[_Overlap]:
    first, last = np.searchsorted(ends, [needed.start, needed.stop - 1], side="right")
    found = []
    for chunk in range(first, last + 1):
        corner = int(ends[chunk - 1]) if chunk else 0
        start, stop = max(corner, needed.start), min(int(ends[chunk]), needed.stop)
        taken = slice(start - corner, stop - corner)
        found.append(_Overlap(chunk, taken, slice(start - needed.start, stop - needed.start)))
    return found


def _of_block(overlaps: list[list[list[_Overlap]]], index: Shape) -> list[list[_Overlap]]:
    return [along[at] for along, at in zip(overlaps, (*index, 0), strict=False)]


def _join(
    shared: tuple[Plan, list[list[list[_Overlap]]]], index: Shape, *chunks: Array
) -> dict[str, Array]:
    plan, overlaps = shared[0], _of_block(shared[1], index)
    shape = [along[-1].place.stop for along in overlaps]
    masked = any(map(np.ma.isMaskedArray, chunks))
    raw = (np.ma.empty if masked else np.empty)(shape, chunks[0].dtype)
    for chunk, parts in zip(chunks, product(*overlaps), strict=True):
        raw[tuple(part.place for part in parts)] = chunk[tuple(part.taken for part in parts)]
    return plan.compute(_region(plan, index), raw[..., None] if plan.channel_axis is None else raw)
