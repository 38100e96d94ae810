"""The verb and its options. Nothing heavy is imported."""

from dataclasses import dataclass

from epitomic.model.options import option
from epitomic.tasks.entry import Entry


@dataclass(frozen=True)
class EditOptions:
    painted: str | None = option(
        None, "Painted mean", "The picture from epitomic mean, painted on.", reads="images"
    )


ENTRIES = {
    "edit": Entry(
        "Carry what is painted on an epitome's mean to wherever that texture occurs.",
        "epitomic.tasks.editing.edit:EditTask",
        EditOptions,
    )
}
