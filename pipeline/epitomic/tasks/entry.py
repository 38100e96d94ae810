"""How interfaces know a task. Nothing heavy is imported, so that `epitomic --help` is instant."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class NoOptions:
    """The options of a task that has none."""


@dataclass(frozen=True)
class Entry:
    """One verb: a command, a job step and, for a task, a choice in the Batch widget.

    `target` is "module:name". A task's class is called as `target(model, **options)`. If the entry
    `makes` a kind of model, it is a function, called as `target(model, sources, **options)`.
    """

    help: str
    target: str
    options: type = NoOptions
    needs_model: bool = True  # otherwise the model may be None
    kinds: tuple[str, ...] = ("epitome",)  # of the models that it takes
    makes: str | None = None

    def make(self, model: Any, options: Mapping[str, Any], *sources: Any) -> Any:
        return pkgutil.resolve_name(self.target)(model, *sources, **options)
