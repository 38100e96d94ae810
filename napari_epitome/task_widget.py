"""The frame of every widget: images, its own controls, and a run bar that stays in view."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QVBoxLayout, QWidget

from napari_epitome.image_input import ImageInput
from napari_epitome.job import Job
from napari_epitome.reading import Layer, Reading
from napari_epitome.run_bar import RunBar


class TaskWidget(QWidget):
    """Subclasses `add` controls and `run` work. Closing it or deleting an input cancels the run."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = inspect.unwrap(napari_viewer)  # through a proxy, layers lose their identity
        self.input, self.bar = ImageInput(self.viewer), RunBar()
        self._in_use: list[Layer] = []
        self._controls = QWidget()
        self._column = QVBoxLayout(self._controls)
        self._column.setContentsMargins(0, 0, 6, 0)  # clear of the scroll bar
        self._column.addStretch(1)
        scroll = QScrollArea()
        scroll.setWidget(self._controls)
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.outer = QVBoxLayout(self)
        self.outer.addWidget(scroll, 1)
        self.outer.addWidget(self.bar)
        self.setMinimumWidth(344)
        self.setSizePolicy(scroll.sizePolicy())
        self.add(self.input)
        self.bar.finished.connect(self._release)
        self.viewer.layers.events.removed.connect(self._on_removed)

    def add(self, *controls: QWidget) -> None:
        for control in controls:
            self._column.insertWidget(self._column.count() - 1, control)

    def run(self, work: Callable[[Job], None], readings: Sequence[Reading]) -> None:
        """Run `work(job)` in the background, for as long as the images' layers exist."""
        self._in_use = [layer for reading in readings for layer in reading.layers]
        self._controls.setEnabled(False)
        self.bar.start(work)

    def closed(self) -> None:
        """Stop whatever the widget does."""
        self.bar.cancel()

    def sizeHint(self) -> QSize:
        return QSize(344, 480)

    def event(self, event: Any) -> bool:
        undocked = event.type() == QEvent.Type.ParentChange and self.parent() is None
        if undocked or event.type() == QEvent.Type.Close:
            self.closed()
        return super().event(event)

    def _release(self) -> None:
        self._in_use = []
        self._controls.setEnabled(True)

    def _on_removed(self, event: Any) -> None:
        if event.value in self._in_use:
            self.bar.cancel(f"Stopped, because {event.value.name} was deleted.")
