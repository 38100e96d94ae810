"""Running a task over an array: at once if it is in memory, lazily if not."""

import numpy as np

from epitomic.blocks.plan import Plan
from epitomic.blocks.task import Task
from epitomic.model.source import ArrayLike, Source


def run(task: Task, source: Source) -> dict[str, ArrayLike]:
    """Return the task's outputs: NumPy arrays for a NumPy array, and dask arrays otherwise."""
    return execute(Plan.of(task, source).prepared(source), source)


def execute(plan: Plan, source: Source) -> dict[str, ArrayLike]:
    """As `run`, for a plan that is prepared already."""
    if isinstance(source.array, np.ndarray):
        return plan.read_and_compute(source, plan.whole)
    from epitomic.blocks.lazy import lazy_outputs  # dask takes a second to import

    return lazy_outputs(plan, source)
