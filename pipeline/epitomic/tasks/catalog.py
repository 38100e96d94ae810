"""The tasks that interfaces offer. An entry here is all that a command and a job step need.

This module imports nothing heavy, so that `epitomic --help` is instant.
"""

# ruff: noqa: RUF009 (option() returns a field)

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from epitomic.model.options import MethodName, Size, option

if TYPE_CHECKING:
    from epitomic.blocks.task import Task


@dataclass(frozen=True)
class NoOptions:
    """The options of a task that has none."""


@dataclass(frozen=True)
class Entry:
    """`task` names a class or function as "module:name"; it is called as `task(model, **options)`.

    Without `needs_model`, the model is optional and may be None.
    """

    help: str
    task: str
    options: type = NoOptions
    needs_model: bool = True

    def make(self, model: Any, options: Mapping[str, Any]) -> "Task":
        task: Task = pkgutil.resolve_name(self.task)(model, **options)
        return task


@dataclass(frozen=True)
class PatchOptions:
    patch_size: Size | None = option(
        None, "Patch size", "Which of the epitome's patch sizes to use, if it has several."
    )


@dataclass(frozen=True)
class MatchOptions(PatchOptions):
    method: MethodName = option(
        "fast", "Method", "Fast searches a few dozen positions for each patch; exact tries all."
    )


TASKS = {
    "reconstruct": Entry(
        "Rebuild images from an epitome's pixels alone.",
        "epitomic.tasks.reconstruct:ReconstructTask",
        PatchOptions,
    ),
    "match": Entry(
        "Find where each patch lands in an epitome, and how well it fits.",
        "epitomic.tasks.match:MatchTask",
        MatchOptions,
    ),
    "tessellate": Entry(
        "Show which of an epitome's competing patch sizes wins where.",
        "epitomic.tasks.tessellate:TessellateTask",
    ),
}
