"""What the tasks that match patches to an epitome have in common."""

from collections.abc import Callable, Mapping
from typing import Any

from epitomic.blocks.executor import run
from epitomic.blocks.task import Reach, Task
from epitomic.model.axes import Shape
from epitomic.model.epitome import Epitome
from epitomic.model.source import ArrayLike, Source, is_collection


def reach_of_patches(epitome: Epitome, patch: Shape) -> Reach:
    """Return the reach of a task that gives one value for each patch."""
    halo, margin = epitome.measurement.halo, tuple(side - 1 for side in patch)
    return Reach((halo,) * len(patch), tuple(each + halo for each in margin), margin, patch)


def reach_of_pixels(epitome: Epitome, patch: Shape) -> Reach:
    """Return the reach of a task that gives each pixel a value from the patches that cover it."""
    halo = tuple(side - 1 + epitome.measurement.halo for side in patch)
    return Reach(halo, halo, (0,) * len(patch), patch)


def run_each(
    task: Task,
    images: ArrayLike,
    sources: list[Source],
    finish: Callable[[Mapping[str, ArrayLike]], Any],
) -> Any:
    """Return the finished outputs of an image, or a list of them for a list of images."""
    results = [finish(run(task, source)) for source in sources]
    return results if is_collection(images) else results[0]
