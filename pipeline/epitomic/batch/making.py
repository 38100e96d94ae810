"""A step that makes a model from all the inputs, such as learn-labels."""

from epitomic.batch.companions import Companions
from epitomic.batch.dataset import Dataset, naming
from epitomic.batch.models import Model, save_model
from epitomic.batch.pools import Pool
from epitomic.batch.report import Report
from epitomic.datasets.guard import check_file, local_path
from epitomic.datasets.provenance import make_record
from epitomic.datasets.records import record_at
from epitomic.model.fitting import require_fit
from epitomic.model.source import Source, require_alike


class Making:
    """Making one checks all that can be checked, and changes nothing."""

    def __init__(
        self,
        companions: Companions,
        dataset: Dataset,
        model: Model | None,
        overwrite: bool,
        report: Report,
    ) -> None:
        step, self._companions = companions.step, companions
        self.path, self._model, self._report = local_path(step.output), model, report
        companions.require_all_paired()
        self._sources: list[Source] = []
        for image in dataset.images:
            with naming(image.ref):
                self._sources.append(source := companions.source(image))
                require_alike([self._sources[0], source])
                if model:
                    require_fit(source, model.content)
        provenance = {
            "task": step.verb,
            "options": companions.provenance(),
            "model": model and model.id,
            "images": len(dataset.images),
            "inputs": dataset.digest,
            "companions": [each.digest for each in companions.opened.values()],
        }
        self._record = make_record(provenance)
        self.is_current = self._record == record_at(self.path)
        if not self.is_current:
            check_file(self.path, overwrite=overwrite)

    def run(self, pool: Pool) -> None:
        if self.is_current:
            self._report.kept.append(self.path)
            return
        given, options = self._model and self._model.content, self._companions.arguments()
        made = self._companions.step.entry.make(given, options, self._sources)
        save_model(made, self.path, self._record)
        self._report.written.append(self.path)
