"""A plan as a dask graph, with one task for each block and none for halos or rechunking."""

import operator
import uuid
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from epitomic.blocks.overlaps import Overlap, assemble, overlaps, touched
from epitomic.blocks.plan import Plan
from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.source import ArrayLike, Region, Source

Chunks = tuple[Shape, ...]
Table = list[list[list[Overlap]]]  # by axis, then by block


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


def _from_chunks(plan: Plan, source: Source, chunks: Chunks, name: str) -> Any:
    """Each block depends directly on the input chunks that it touches."""
    axis, array = source.axes.channel_axis, source.array
    array = array if axis is None else da.moveaxis(array, axis, -1)
    table = [_along(plan, at, sizes) for at, sizes in enumerate(array.chunks)]
    shared = _once(name, plan, table)
    layer: dict[Any, Task] = {}
    for index in np.ndindex(*map(len, chunks)):
        inputs = (TaskRef((array.name, *at)) for at in touched(_of_block(table, index)))
        layer[name, *index] = Task((name, *index), _join, TaskRef(shared.key), index, *inputs)
    graph = HighLevelGraph.from_collections(name, layer, [array, shared])
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), object))


def _along(plan: Plan, axis: int, sizes: Shape) -> list[list[Overlap]]:
    """Return the overlaps of each block along an axis. Channels are one block."""
    edges = [0, *accumulate(sizes)]
    if axis == len(plan.shape):
        return [overlaps(slice(0, plan.channels), edges)]
    count = -(-plan.shape[axis] // plan.block[axis])
    regions = (_region(plan, (at,) * len(plan.shape)) for at in range(count))
    return [overlaps(plan.needs(region)[axis], edges) for region in regions]


def _of_block(table: Table, index: Shape) -> list[list[Overlap]]:
    return [along[at] for along, at in zip(table, (*index, 0), strict=False)]


def _join(shared: tuple[Plan, Table], index: Shape, *chunks: Array) -> dict[str, Array]:
    plan, table = shared
    masked = any(map(np.ma.isMaskedArray, chunks))
    raw = assemble(_of_block(table, index), chunks, chunks[0].dtype, masked=masked)
    return plan.compute(_region(plan, index), raw[..., None] if plan.channel_axis is None else raw)
