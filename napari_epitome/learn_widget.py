"""The Learn widget: learn an epitome, continue one, or apply one."""

from functools import partial
from typing import Any

import numpy as np

import epitomic as ep
from epitomic.model.options import LearnOptions
from epitomic.model.source import Source
from napari_epitome.applying import Applied, apply, clear_applied, show_applied
from napari_epitome.curve import Curve
from napari_epitome.form import OptionForm
from napari_epitome.hover import Hover
from napari_epitome.job import Job
from napari_epitome.mask_picker import MaskPicker
from napari_epitome.model_picker import ModelPicker
from napari_epitome.panels import MODEL, beside, panels
from napari_epitome.reading import Layer, Reading, by
from napari_epitome.results import Result, group_of, members, show
from napari_epitome.task_widget import TaskWidget

_LIVE = "live"  # the mean while it is learned: a group of its own, so that Cancel loses nothing


class LearnWidget(TaskWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.mask_picker = MaskPicker(
            self.viewer, self.input.images, "Learn only from the pixels painted in a Labels layer."
        )
        self.form, self.models = OptionForm(LearnOptions), ModelPicker(self.viewer, self.bar)
        self.curve, self._hover = Curve(), Hover(self.viewer)
        self._outdated: list[Layer] = []
        self.add(self.mask_picker, self.models, self.form)
        self.outer.insertWidget(1, self.curve)
        action = self.bar.add_action
        self.learn_button = action("Learn", "Learn a new epitome of the images.", self._learn)
        self.continue_button = action(
            "Continue", "Go on learning from the chosen epitome, on these images.", self._continue
        )
        self.apply_button = action(
            "Apply", "Match the images to the chosen epitome, without learning.", self._apply
        )
        self.bar.reword = self.form.reword
        self.bar.finished.connect(self._tidy)
        self.models.box.currentIndexChanged.connect(self._follow_model)

    def closed(self) -> None:
        super().closed()
        self._hover.stop()
        self._tidy()

    def _continue(self) -> None:
        self._learn(self.models.require())

    def _learn(self, init: ep.Epitome | None = None) -> None:
        readings, options = self.input.read(self.mask_picker.layer), self.form.values()
        image = readings[0].layers[0]
        self._group, self._title = f"epitome of {image.unique_id}", image.name

        def work(job: Job) -> None:
            sources = [reading.source() for reading in readings]
            preview = partial(job.post, self._preview, readings)
            epitome = ep.learn(sources, init=init, callback=preview, **options)
            job.post(self._show_learned, readings, epitome)
            self._apply_all(job, epitome, readings, sources)

        self.curve.plot([])
        self.run(work, readings)

    def _apply(self) -> None:
        readings, epitome, panel = self.input.read(), self.models.require(), self.models.layer
        self._group, self._title = str(group_of(panel)), self.models.box.currentText()
        self._title = self._title.rsplit(" mean", 1)[0]
        self.run(
            lambda job: self._apply_all(job, epitome, readings, [r.source() for r in readings]),
            readings,
        )

    def _apply_all(
        self, job: Job, epitome: ep.Epitome, readings: list[Reading], sources: list[Source]
    ) -> None:
        job.report("Matching")
        results = [apply(epitome, *pair) for pair in zip(readings, sources, strict=True)]
        for applied in results:
            job.post(show_applied, self.viewer, applied)
        job.post(self._conclude, readings, epitome, results)

    def _column_for(self, readings: list[Reading], epitome: ep.Epitome, rows: int) -> list[Result]:
        column = panels(epitome, self._title, readings[0].layers)[:rows]
        images = [reading.layers[0] for reading in readings]
        rightmost = max(images, key=lambda image: image.extent.world[1, -1])
        return beside(self.viewer, self._group, column, rightmost)

    def _preview(self, readings: list[Reading], epitome: ep.Epitome) -> None:
        self.curve.plot(epitome.history)
        first = not members(self.viewer, _LIVE)
        means = self._column_for(readings, epitome, rows=1)
        live = [Result(a.role, a.data, a.settings | {"name": f"{a.role} so far"}) for a in means]
        show(self.viewer, _LIVE, live)
        if first:
            self._bring_into_view(readings)

    def _tidy(self) -> None:
        """Remove the preview, and results that a stopped run left with the wrong epitome."""
        show(self.viewer, _LIVE, [])
        while self._outdated:
            self._hover.stop()
            clear_applied(self.viewer, self._outdated.pop())

    def _show_learned(self, readings: list[Reading], epitome: ep.Epitome) -> None:
        self._tidy()
        self._show_epitome(readings, epitome)
        self._outdated = [layer for reading in readings for layer in reading.layers]

    def _show_epitome(self, readings: list[Reading], epitome: ep.Epitome) -> Layer:
        mean = show(self.viewer, self._group, self._column_for(readings, epitome, rows=3))[0]
        self.models.choose(mean)
        self.curve.plot(epitome.history)
        return mean

    def _conclude(
        self, readings: list[Reading], epitome: ep.Epitome, results: list[Applied]
    ) -> None:
        self._outdated = []
        self._hover.start(self._show_epitome(readings, epitome), results)
        self._bring_into_view(readings)
        lazy = any(not isinstance(applied.likelihood, np.ndarray) for applied in results)
        self.bar.conclude(
            f"The {by(epitome.shape)} epitome's mean, variance and usage are beside the image. "
            "Hover over the image to see where a patch lands."
            + " Results are computed for what is in view."
            * lazy
        )

    def _bring_into_view(self, readings: list[Reading]) -> None:
        """Widen the view to include the epitome, unless the user has zoomed in."""
        image = readings[0].layers[0]
        shown = np.ptp(image.corner_pixels, axis=0)[-2:] + 2
        if (shown >= image.level_shapes[image.data_level][: image.ndim][-2:]).all():
            self.viewer.fit_to_view()

    def _follow_model(self) -> None:
        if self.models.layer is not None:
            self.input.suit(self.models.layer.metadata[MODEL].spatial_ndim)
