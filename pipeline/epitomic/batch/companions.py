"""The images that go with a job's inputs: masks, strokes and examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from epitomic.batch.dataset import Dataset, open_dataset
from epitomic.batch.job import Job, Step
from epitomic.batch.report import Report
from epitomic.datasets.read import Image
from epitomic.datasets.refs import ImageRef, Location
from epitomic.errors import InputError
from epitomic.model.source import Source


def open_whole(path: Location, job: Job, **reading: Any) -> Dataset:
    """Open images of which none may be left out."""
    report = Report()
    dataset = open_dataset([path], report, exclude=job.outputs, **reading)
    if report.failures:
        raise InputError(next(iter(report.failures.values())))
    return dataset


def paired(dataset: Dataset, over: Dataset, *, shared: bool) -> dict[ImageRef, Image]:
    """Pair images with those over them by name, never by order. One `shared` file serves all."""
    if not over.found.is_collection and (shared or len(dataset.found.images) == 1):
        return {image.ref: over.images[0] for image in dataset.images}
    by_name = {each.ref.name: each for each in over.images}
    return {ref: by_name[ref.name] for ref in dataset.found.images if ref.name in by_name}


@dataclass(frozen=True)
class Companions:
    """What the options of one step name, opened."""

    step: Step
    opened: Mapping[str, Dataset]  # by option
    marks_option: str | None  # if marks were given
    marks: Mapping[ImageRef, Image]

    @classmethod
    def open(cls, step: Step, job: Job, dataset: Dataset) -> Self:
        opened, marks_option, marks = {}, None, {}
        for option, path in step.paths.items():
            if option.reads == "images":
                opened[option.name] = open_whole(path, job, labels=job.labels)
            else:
                marks_option = option.name
                opened[option.name] = over = open_whole(path, job, labels=True)
                marks = paired(dataset, over, shared=option.reads == "mask")
        return cls(step, opened, marks_option, marks)

    @property
    def refs(self) -> list[ImageRef]:
        return [ref for each in self.opened.values() for ref in each.found.images]

    def arguments(self) -> dict[str, Any]:
        """Return the options as the step's target takes them."""
        options = dict(self.step.options)
        for option in self.step.described:
            if option.reads == "images" and option.name in self.opened:
                images = self.opened[option.name].images
                options[option.name] = [Source(each.data, each.axes) for each in images]
            elif option.reads in ("marks", "mask"):
                del options[option.name]
        return options

    def provenance(self) -> dict[str, Any]:
        """Return the options, with fingerprints for paths. Those of marks go with each image."""
        digests = {name: each.digest for name, each in self.opened.items()}
        return {**self.step.options, **digests} | {
            name: "given" for name in self.opened if name == self.marks_option
        }

    def source(self, image: Image) -> Source:
        marks = self.marks.get(image.ref)
        return Source(image.data, image.axes, marks=marks and marks.data)

    def fingerprint(self, image: Image) -> dict[str, str]:
        """Return that of an image's marks, refusing an image that has none where others have."""
        if self.marks_option is None:
            return {}
        if image.ref not in self.marks:
            raise InputError(f"{self.marks_option} has no file named {image.ref.name}; add one.")
        return {"marks": self.opened[self.marks_option].fingerprints[self.marks[image.ref].ref]}

    def require_all_paired(self) -> None:
        """Strokes under a mistyped name would be lost without a word."""
        used = {each.ref for each in self.marks.values()}
        for ref in self.opened[self.marks_option].found.images if self.marks_option else ():
            if ref not in used:
                raise InputError(f"No input is named {ref.name}, as {ref} is; name them alike.")
