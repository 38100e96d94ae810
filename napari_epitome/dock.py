"""The frame of every widget: controls that scroll, and a run bar that stays in view."""

import inspect
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QVBoxLayout, QWidget

from napari_epitome.job import Job
from napari_epitome.run_bar import RunBar


class Dock(QWidget):
    """Subclasses `add` controls and `start` work. Closing it cancels the run."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = inspect.unwrap(napari_viewer)  # through a proxy, layers lose their identity
        self.bar = RunBar()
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
        self.bar.finished.connect(self._release)

    def add(self, *controls: QWidget) -> None:
        for control in controls:
            self._column.insertWidget(self._column.count() - 1, control)

    def start(self, work: Callable[[Job], None]) -> None:
        """Run `work(job)` in the background, with the controls locked."""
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
        self._controls.setEnabled(True)
