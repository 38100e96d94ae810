"""A job's learning step."""

from dataclasses import dataclass
from typing import Any

from epitomic.batch.checkpoints import learn_resumably
from epitomic.batch.companions import paired
from epitomic.batch.dataset import Dataset, naming
from epitomic.batch.job import Learn
from epitomic.batch.locks import beside
from epitomic.batch.models import Model, save_model
from epitomic.batch.pools import Pool
from epitomic.batch.report import Report
from epitomic.datasets.chunking import default_block, list_regions
from epitomic.datasets.formats.stored import UnreadableError
from epitomic.datasets.guard import check_file, local_path
from epitomic.datasets.provenance import Json, make_record
from epitomic.datasets.read import Image
from epitomic.datasets.records import record_at
from epitomic.errors import InputError
from epitomic.kernels.threads import parallel_map
from epitomic.model.axes import Shape
from epitomic.model.epitome import Epitome
from epitomic.model.fitting import require_fit
from epitomic.model.learn import learn
from epitomic.model.source import Source, require_alike
from epitomic.progress import report as progress


class Learning:
    """Making one checks all that can be checked, and changes nothing."""

    def __init__(
        self,
        step: Learn,
        dataset: Dataset,
        masks: Dataset | None,
        init: Model | None,
        overwrite: bool,
        report: Report,
    ) -> None:
        self.path, self._report = local_path(step.output), report
        self._options: dict[str, Any] = {**step.options, "init": init and init.content}
        self._images = {str(image.ref): image for image in dataset.images}
        self._sources = _sources(dataset, masks, init)
        provenance = {
            "task": "learn",
            "options": step.options,
            "init": init and init.id,
            "images": len(dataset.images),
            "inputs": dataset.digest,
            "masks": masks and masks.digest,
        }
        self._record = make_record(provenance)
        self._found = record_at(self.path) or {}
        self.is_current = self._record.items() <= self._found.items()
        if not self.is_current:
            check_file(self.path, overwrite=overwrite)

    def run(self, pool: Pool) -> None:
        checkpoint = beside(self.path, "checkpoint")
        if self.is_current:
            for name, image in self._images.items():
                if image.ref.name in self._found["unreadable"]:
                    self._report.fail(name, "It could not be read when the model was learned.")
            self._report.kept.append(self.path)
        else:
            if self._options["method"] == "exact":
                self._drop_damaged()
                with pool.as_scheduler():
                    sources = list(self._sources.values())
                    epitome = learn_resumably(sources, self._options, checkpoint, self._outcome())
            else:
                epitome = self._learn_from_readable()
            save_model(epitome, self.path, self._outcome())
            self._report.written.append(self.path)
        checkpoint.unlink(missing_ok=True)

    def _outcome(self) -> Json:
        lost = [image.ref.name for name, image in self._images.items() if name not in self._sources]
        return self._record | {"unreadable": lost}

    def _learn_from_readable(self) -> Epitome:
        """Damage shows while the sample is drawn, so little is lost by starting again."""
        while True:
            try:
                return learn(list(self._sources.values()), **self._options)
            except UnreadableError as error:
                self._drop(error)

    def _drop_damaged(self) -> None:
        """Reading everything once costs little beside an exact iteration."""
        for done, error in enumerate(parallel_map(_damage, self._images.values()), 1):
            progress("Checking pixels", done / len(self._images))
            if error:
                self._drop(error)

    def _drop(self, error: UnreadableError) -> None:
        if error.source not in self._sources or len(self._sources) == 1:
            raise error
        del self._sources[error.source]
        self._report.fail(error.source, error)


@dataclass(frozen=True)
class _NamedSource(Source):
    def require_patch(self, patch: Shape) -> None:
        with naming(self.array.source):
            super().require_patch(patch)


def _sources(dataset: Dataset, masks: Dataset | None, init: Model | None) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    over = paired(dataset, masks, shared=True) if masks else {}
    for image in dataset.images:
        if masks and image.ref not in over:
            raise InputError(f"No mask can be read under the name {image.ref.name}; add one.")
        mask = over[image.ref].data if masks else None
        with naming(image.ref):
            source = sources[str(image.ref)] = _NamedSource(image.data, image.axes, mask)
            require_alike([next(iter(sources.values())), source])
            if init:
                require_fit(source, init.content)
    return sources


def _damage(image: Image) -> UnreadableError | None:
    shape = image.data.shape
    try:
        for region in list_regions(shape, default_block(image.layout.letters, shape)):
            image.data[region]
    except UnreadableError as error:
        return error
    return None
