"""Which mask goes with which image."""

from epitomic.batch.dataset import Dataset
from epitomic.errors import InputError
from epitomic.model.source import ArrayLike


def masks_for(dataset: Dataset, masks: Dataset | None) -> list[ArrayLike | None]:
    """One mask serves every image. Those of a collection are paired by name, never by order."""
    if masks is None:
        return [None] * len(dataset.images)
    if not masks.found.is_collection:
        return [masks.images[0].data] * len(dataset.images)
    by_name = {mask.ref.name: mask.data for mask in masks.images}
    for image in dataset.images:
        if image.ref.name not in by_name:
            raise InputError(f"No mask can be read under the name {image.ref.name}; add one.")
    return [by_name[image.ref.name] for image in dataset.images]
