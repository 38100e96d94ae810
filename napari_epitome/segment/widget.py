"""The Segment widget: paint a few strokes, and see the rest labelled."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QSpinBox

import epitomic as ep
from epitomic.errors import InputError
from epitomic.model.axes import Axes
from epitomic.model.source import Source
from epitomic.tasks.segmentation.areas import Areas, measure
from epitomic.tasks.segmentation.clustering import MOST_CLUSTERS
from epitomic.tasks.segmentation.geometry import Place
from epitomic.tasks.segmentation.model import LabelModel
from epitomic.tasks.segmentation.options import NamedOptions
from napari_epitome.controls import Note, Rows, choice, one_shot
from napari_epitome.dialogs import ask_to_save
from napari_epitome.form import OptionForm
from napari_epitome.job import Job
from napari_epitome.model_picker import ModelPicker
from napari_epitome.panels import on_torus
from napari_epitome.reading import Reading, counted
from napari_epitome.segment import showing
from napari_epitome.segment.bench import Bench
from napari_epitome.stroke_picker import StrokePicker
from napari_epitome.task_widget import TaskWidget
from napari_epitome.visible import on_view_changed, visible_region

STROKES, TAGS, CLUSTERS, SAVED = _SOURCES = (
    "Strokes on the images",
    "Tags on an epitome",
    "Textures, without labels",
    "The chosen model",
)
_GUIDES = {
    STROKES: "Press New, and paint a few strokes of each class with labels 1, 2 and so on.",
    TAGS: "Choose an epitome from the Learn widget, press New, and paint on it.",
    CLUSTERS: "The images are cut into so many textures.",
    SAVED: "Open a model, or choose one that was made here.",
}
_SETTLE_MS = 60  # a drag or a typed number is many changes

Making = Callable[[], LabelModel]  # for a worker to call; it makes the model once


class SegmentWidget(TaskWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        viewer, bar = self.viewer, self.bar
        self.source, self._guide = choice("Where the classes come from.", *_SOURCES), Note()
        self.strokes = StrokePicker(viewer, self.input.images, "Labels; 0 is not painted.")
        self.epitomes = ModelPicker(viewer, bar)
        self.tags = StrokePicker(viewer, self.epitomes, "Labels over the epitome's mean.", "tags")
        self.count = QSpinBox()
        self.count.setRange(2, MOST_CLUSTERS)
        self.count.setToolTip("How many textures to tell apart.")
        self.form = OptionForm(NamedOptions)
        self.models = ModelPicker(viewer, bar, kinds=("labels",), label="Model")
        rows, self._counting = Rows(), Rows()
        rows.add("Classes from", self.source)
        self._counting.add("Textures", self.count)
        self.add(rows, self._guide, self.strokes, self.epitomes, self.tags, self._counting)
        self.add(self.models, self.form)
        self.whole_button = bar.add_action("Whole stack", "Segment every slice.", self._whole)
        self.detect_button = bar.add_action(
            "Detect", "Mark each occurrence of the label that the brush has.", self._detect
        )
        self.areas_button = bar.add_action(
            "Areas", "Save the area of each class in each frame as CSV.", self._areas
        )
        self.write_button = bar.add_action("Write", "Write the labels as OME-Zarr.", self._write)
        bar.reword = self.form.reword
        self._bench: Bench | None = None
        self._making: Making | None = None
        self._shown: dict[int, set[Place]] | None = {}  # by image; None if all of it is
        self._timer = one_shot(self, self._update)
        self._connect()
        self._follow_source()

    @property
    def updating(self) -> bool:
        """Whether what is in view is still to be brought up to date."""
        return self._timer.isActive() or self.live.busy

    def closed(self) -> None:
        super().closed()
        self._timer.stop()
        self._bench, self._making = None, None

    def _connect(self) -> None:
        self.source.currentIndexChanged.connect(self._follow_source)
        boxes = (picker.box.currentIndexChanged for picker in (self.strokes, self.tags))
        for changed in (*boxes, self.count.valueChanged, self.form.changed, self.input.changed):
            changed.connect(self._outdate)
        for picker in (self.strokes, self.tags):
            picker.painted.connect(self._follow_stroke)
        self.models.box.currentIndexChanged.connect(self._follow_model)
        self.models.open_button.clicked.connect(self._follow_opening)
        on_view_changed(self.viewer, self._follow_view)

    def _follow_source(self) -> None:
        source = self.source.currentText()
        self._guide.say(_GUIDES[source])
        own = {self.strokes: STROKES, self.epitomes: TAGS, self.tags: TAGS}
        for control, wanted in (*own.items(), (self._counting, CLUSTERS)):
            control.setVisible(source == wanted)
        self.form.setVisible(source != SAVED)
        self._outdate()

    def _follow_model(self) -> None:
        if self.source.currentText() == SAVED:
            self._outdate()

    def _follow_opening(self) -> None:
        if self.models.layer is not None and not self._is_ready():
            self.source.setCurrentText(SAVED)

    def _follow_stroke(self) -> None:
        self._outdate()
        self._timer.start(0)

    def _outdate(self, *_: object) -> None:
        self.live.cancel()
        self._making, self._shown = None, {}
        self._timer.start(_SETTLE_MS)

    def _follow_view(self) -> None:
        if self._making and self._shown is not None:
            self._timer.start(_SETTLE_MS)

    def _is_ready(self) -> bool:
        chosen = {STROKES: self.strokes, TAGS: self.tags, SAVED: self.models}
        picker = chosen.get(self.source.currentText())
        return bool(self.input.images.ticked) and (picker is None or picker.layer is not None)

    def _prepared(self) -> tuple[Bench, Making]:
        readings = self.input.read()
        if not (self._bench and self._bench.serves(readings)):
            self._bench, self._making, self._shown = Bench(readings), None, {}
        self._making = self._making or cache(self._recipe(self._bench))
        return self._bench, self._making

    def _recipe(self, bench: Bench) -> Making:
        source, options = self.source.currentText(), self.form.values()
        if source == STROKES:
            return partial(bench.teach, self.strokes.attach(bench.readings), options)
        names = options.pop("names")
        if source == CLUSTERS:
            count = self.count.value()
            return lambda: ep.cluster_textures(bench.sources, count, **options).named(names)
        if source == SAVED:
            chosen: LabelModel = self.models.require()
            return lambda: chosen
        epitome = self.epitomes.require()
        if self.tags.layer is None:
            raise InputError("Press New, and paint on the epitome.")
        tags = on_torus(self.tags.layer.data, epitome.shape)
        return partial(ep.tag_epitome, epitome, tags, names=names)

    def _update(self) -> None:
        if self.bar.busy or not self._is_ready():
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

    def _show_part(self, made: showing.Segmented, image: int, places: set[Place]) -> None:
        if self._shown is not None:
            self._shown[image] = places
        self._show(made)
        self.bar.conclude("This is what is in view; Whole stack does the rest.")

    def _show(self, made: showing.Segmented) -> None:
        showing.show_segmented(self.viewer, made)
        self._keep(made.model)

    def _keep(self, model: LabelModel) -> None:
        if self._bench and model is not self.models.model:
            self.models.keep(model, self._bench.readings[0])

    def _start(self, work: Callable[[Job, Bench, LabelModel], None]) -> None:
        bench, making = self._prepared()
        self.run(lambda job: work(job, bench, making()), bench.readings)

    def _whole(self) -> None:
        making = self._prepared()[1]

        def work(job: Job, bench: Bench, model: LabelModel) -> None:
            for reading in bench.readings:
                job.post(self._show, showing.whole(reading, model))
            job.post(self._finish_whole, making)

        self._start(work)

    def _finish_whole(self, making: Making) -> None:
        if making is self._making:  # nothing was painted meanwhile
            self._shown = None

    def _release(self) -> None:
        super()._release()
        if self._making is None:  # strokes that were painted during a run
            self._timer.start(_SETTLE_MS)

    def _detect(self) -> None:
        painted = (self.tags if self.source.currentText() == TAGS else self.strokes).layer
        brush = None if painted is None else painted.selected_label

        def work(job: Job, bench: Bench, model: LabelModel) -> None:
            label = brush if brush and brush in model.classes else None
            found = ep.detect(bench.sources, model, label=label)
            for reading, each in zip(bench.readings, found, strict=True):
                job.post(showing.show_detections, self.viewer, reading, each)
            job.post(self.bar.conclude, f"Found {counted(sum(map(len, found)), 'point')}.")

        self._start(work)

    def _areas(self) -> None:
        scales = [_pixel_size(reading) for reading in self._prepared()[0].readings]

        def work(path: Path, job: Job, bench: Bench, model: LabelModel) -> None:
            rows = []
            for source, (name, size, unit) in zip(bench.sources, scales, strict=True):
                labels = Source(ep.segment(source, model), Axes(None, model.spatial_ndim))
                rows += measure(labels, name, model, size, unit)
            Areas(rows).save_csv(path)
            job.post(self.bar.conclude, f"Saved {path.name}.")

        if path := ask_to_save(self, "Save the areas", ".csv"):
            self._start(partial(work, path))

    def _write(self) -> None:
        if self.updating:
            raise InputError("The model is still being updated; press Write again in a moment.")
        self.write("segment", self.models.require(), {})


def _pixel_size(reading: Reading) -> tuple[str, list[float], str]:
    """Return the image's name, and its pixels' sides in the unit of its last axis."""
    layer, axes = reading.layers[0], reading.pixel_axes[-reading.axes.spatial_ndim :]
    unit = layer.units[axes[-1]]
    if any(layer.units[axis].dimensionality != unit.dimensionality for axis in axes):
        return layer.name, [1.0], "pixel"
    sides = [abs((layer.scale[axis] * layer.units[axis]).to(unit).magnitude) for axis in axes]
    return layer.name, sides, str(unit)
