"""Made-up images, and waiting for the widget."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QLineEdit
from scipy import ndimage


def texture(*shape, seed=0):
    noise = np.random.default_rng(seed).random(shape)
    smooth = ndimage.gaussian_filter(noise, 1.5)
    return ((smooth - smooth.min()) / np.ptp(smooth)).astype(np.float32)


def finish(qtbot, widget):
    """Wait for the run to end, and return what the widget says."""
    qtbot.waitUntil(lambda: not widget.bar.busy, timeout=180_000)  # kernels may have to compile
    return widget.bar.note.text()


def press(qtbot, widget, button):
    """Press a button that should succeed, and return the epitome that is then chosen."""
    button.click()
    said = finish(qtbot, widget)
    assert not widget.bar.note.is_error, said
    return widget.models.require()


def answer(button, path):
    """Press a button, and type a path into the dialog that it opens. None cancels."""

    def reply():
        dialog = QApplication.activeModalWidget()
        if path:
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
            dialog.accept()
        if dialog.isVisible():
            dialog.reject()

    timer = QTimer(singleShot=True, timeout=reply)
    timer.start(0)
    button.click()
    timer.stop()


def open_model(qtbot, picker, path):
    answer(picker.open_button, path)
    qtbot.waitUntil(picker.isEnabled, timeout=180_000)


def show_model(qtbot, picker, epitome):
    with TemporaryDirectory() as folder:
        epitome.save(path := Path(folder, "model.epitome"))
        open_model(qtbot, picker, path)


def names(viewer):
    return [layer.name for layer in viewer.layers]
