"""Running a task over an array: at once if it is in memory, lazily if not."""

import numpy as np

from epitomic.blocks.plan import Plan
from epitomic.blocks.task import Output, Task
from epitomic.model.source import ArrayLike, Source


def run(task: Task, source: Source) -> dict[str, ArrayLike]:
    """Return the task's outputs: NumPy arrays for a NumPy array, and dask arrays otherwise."""
    plan = Plan.of(task, source)
    if isinstance(source.array, np.ndarray):
        whole = tuple(slice(0, size) for size in plan.shape)
        results = plan.compute(whole, source.raw(plan.needs(whole)), (0,) * len(whole))
    else:
        from epitomic.blocks.lazy import lazy_outputs  # dask takes a second to import

        results = lazy_outputs(plan, source)
    return {name: arranged(results[name], out, source) for name, out in task.outputs.items()}


def arranged(values: ArrayLike, output: Output, source: Source) -> ArrayLike:
    """Move or drop the last axis of what a plan computed."""
    axis = source.axes.channel_axis
    if output.is_image and axis is not None:
        return np.moveaxis(values, -1, axis)
    return values if output.components else values[..., 0]
