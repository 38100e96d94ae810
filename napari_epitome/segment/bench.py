"""What the Segment widget keeps between strokes: epitomes and matches. Nothing here touches Qt."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.model.fitting import require_fit
from epitomic.model.source import Region, Source
from epitomic.progress import report
from epitomic.tasks.segmentation.geometry import Place, places_in
from epitomic.tasks.segmentation.model import LabelModel
from epitomic.tasks.segmentation.options import ViewOptions
from epitomic.tasks.segmentation.sights import Sights
from napari_epitome.reading import Reading

_MOST_IN_VIEW = {2: 9, 3: 4}  # tiles


class Bench:
    """It serves one reading of some images. Its methods suit any thread."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self.readings = readings
        self._teachers: dict[tuple[ViewOptions, int], Any] = {}
        self._sights: Sights | None = None

    def serves(self, readings: Sequence[Reading]) -> bool:
        def identity(reading: Reading) -> object:
            return [*map(id, reading.arrays), *map(id, reading.layers)], reading.lettering

        return list(map(identity, readings)) == list(map(identity, self.readings))

    @cached_property
    def sources(self) -> list[Source]:
        return [reading.source() for reading in self.readings]

    def teach(self, painted: Sequence[Reading], options: Mapping[str, Any]) -> LabelModel:
        """Return the model for the same images with their strokes."""
        # Here, since SciPy's optimiser would hold up the opening of the widget.
        from epitomic.tasks.segmentation.learning import Teacher

        key = ViewOptions(*(options[each.name] for each in fields(ViewOptions))), options["rng"]
        teacher = self._teachers.get(key) or Teacher(*key)
        self._teachers = {key: teacher}
        model = teacher.teach([reading.source() for reading in painted], options["names"])
        self._sights = teacher.study.sights if teacher.study else None
        return model

    def in_view(self, model: LabelModel, image: int, view: Region) -> list[Place]:
        """Return the tiles under the middle of a view."""
        require_fit(source := self.sources[image], model)
        middle = [(part.start + part.stop) / 2 for part in view]

        def distance(place: Place) -> float:
            centre = [(part.start + part.stop) / 2 for part in place.own(source)]
            return float(np.linalg.norm(np.subtract(centre, middle)))

        places = places_in(source, image, view)
        return sorted(places, key=distance)[: _MOST_IN_VIEW[model.spatial_ndim]]

    def probabilities(
        self, model: LabelModel, places: Sequence[Place]
    ) -> Iterator[tuple[Region, Array]]:
        """Yield each tile's region and its (class, z, y, x) probabilities."""
        sights = self._sights
        if sights is None or sights.eyes != model.labeller.eyes:
            sights = self._sights = Sights(self.sources, model.labeller.eyes)
        for done, place in enumerate(places):
            report("Segmenting", done / len(places))
            yield place.own(self.sources[place.image]), sights.probabilities(model.labeller, place)
