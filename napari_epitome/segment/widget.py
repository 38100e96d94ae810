"""The Segment widget: paint a few strokes, and see the rest labelled."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import epitomic as ep
from epitomic.errors import InputError
from epitomic.tasks.segmentation.geometry import Place
from epitomic.tasks.segmentation.model import LabelModel
from napari_epitome.controls import one_shot
from napari_epitome.dialogs import ask_to_save
from napari_epitome.job import Job, Steps
from napari_epitome.reading import counted
from napari_epitome.segment import showing
from napari_epitome.segment.areas import ruler_of, save_areas
from napari_epitome.segment.bench import Bench
from napari_epitome.segment.classes import Classes, Making
from napari_epitome.task_widget import TaskWidget
from napari_epitome.visible import on_view_changed, visible_region

_SETTLE_MS = 60  # a drag or a typed number is many changes


class SegmentWidget(TaskWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.classes, action = Classes(self), self.bar.add_action
        self.strokes, self.models = self.classes.strokes, self.classes.models
        self.add(self.classes)
        self.apply_button = action("Apply", "Segment all of the images.", self._apply)
        self.detect_button = action(
            "Detect", "Mark each occurrence of the label that the brush has.", self._detect
        )
        self.areas_button = action(
            "Areas", "Save the area of each class in each frame as CSV.", self._areas
        )
        self.write_button = action("Write", "Write the labels as OME-Zarr.", self._write)
        self.bar.reword = self.classes.form.reword
        self._bench: Bench | None = None
        self._making: Making | None = None  # which makes the model only once
        self._shown: dict[int, set[Place]] | None = {}  # by image; None if all of it is
        self._timer = one_shot(self, self._update)
        self.classes.changed.connect(self._outdate)
        self.classes.painted.connect(self._follow_stroke)
        self.input.changed.connect(self._outdate)
        self.bar.finished.connect(self._catch_up)
        self.bar.closed.connect(self._forget)
        on_view_changed(self.viewer, self._follow_view)

    @property
    def updating(self) -> bool:
        """Whether what is in view is still to be brought up to date."""
        return self._timer.isActive() or self.live.busy

    def _forget(self) -> None:
        self._bench, self._making = None, None

    def _follow_stroke(self) -> None:
        self._outdate()
        self._timer.start(0)

    def _outdate(self) -> None:
        self.live.cancel()
        self._making, self._shown = None, {}
        self._timer.start(_SETTLE_MS)

    def _follow_view(self) -> None:
        if self._making and self._shown is not None:
            self._timer.start(_SETTLE_MS)

    def _catch_up(self) -> None:
        if self._making is None:  # strokes that were painted during a run
            self._timer.start(_SETTLE_MS)

    def _prepared(self) -> tuple[Bench, Making]:
        readings = self.input.read()
        if not (self._bench and self._bench.serves(readings)):
            self._bench, self._making, self._shown = Bench(readings), None, {}
        self._making = self._making or cache(self.classes.making(self._bench))
        return self._bench, self._making

    def _update(self) -> None:
        if self.bar.busy or not (self.input.images.ticked and self.classes.is_ready):
            return
        with self.bar.explaining():
            bench, making = self._prepared()
            views = [visible_region(self.viewer, reading) for reading in bench.readings]
            if (shown := self._shown) is None:
                return

            def work(job: Job) -> None:
                model = making()
                for image, (reading, view) in enumerate(zip(bench.readings, views, strict=True)):
                    places = bench.in_view(model, image, view)
                    if not shown.get(image, set()).issuperset(places):
                        made = showing.in_parts(reading, model, bench.probabilities(model, places))
                        job.post(self._show_part, made, image, set(places))

            self.live.request(work, interrupt=False)

    def _show_part(self, made: showing.Segmented, image: int, places: set[Place]) -> Steps:
        yield from self._show(made)
        if self._shown is not None:
            self._shown[image] = places
        self.bar.conclude("This is what is in view; Apply does the rest.")

    def _show(self, made: showing.Segmented) -> Steps:
        yield from showing.show_segmented(self.viewer, made)
        if self._bench and made.model is not self.models.model:
            yield from self.models.keep(made.model, self._bench.readings[0])

    def _start(self, work: Callable[[Job, Bench, LabelModel], None]) -> None:
        bench, making = self._prepared()
        self.run(lambda job: work(job, bench, making()), bench.readings)

    def _apply(self) -> None:
        making = self._prepared()[1]

        def work(job: Job, bench: Bench, model: LabelModel) -> None:
            for reading in bench.readings:
                job.post(self._show, showing.whole(reading, model))
            job.post(self._finish_whole, making)

        self._start(work)

    def _finish_whole(self, making: Making) -> None:
        if making is self._making:  # nothing was painted meanwhile
            self._shown = None
        self.bar.conclude("All is segmented. Probabilities and uncertainty are in hidden layers.")

    def _detect(self) -> None:
        brush = self.classes.brush

        def work(job: Job, bench: Bench, model: LabelModel) -> None:
            label = brush if brush and brush in model.classes else None
            found = ep.detect(bench.sources, model, label=label)
            for reading, each in zip(bench.readings, found, strict=True):
                job.post(showing.show_detections, self.viewer, reading, each)
            job.post(self.bar.conclude, f"Found {counted(sum(map(len, found)), 'point')}.")

        self._start(work)

    def _areas(self) -> None:
        rulers = [ruler_of(reading) for reading in self._prepared()[0].readings]

        def work(path: Path, job: Job, bench: Bench, model: LabelModel) -> None:
            save_areas(path, bench.sources, rulers, model)
            job.post(self.bar.conclude, f"Saved {path.name}.")

        if path := ask_to_save(self, "Save the areas", ".csv"):
            self._start(partial(work, path))

    def _write(self) -> None:
        if self.updating:
            raise InputError("The model is still being updated; press Write again in a moment.")
        self.write("segment", self.models.require(), {})
