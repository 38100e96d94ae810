"""Make the pictures of docs/napari.md by driving the Learn widget. It needs a display."""

from pathlib import Path

import napari
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

IMAGES = Path(__file__).parents[1] / "images"


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def main() -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1280, 720)
    _, widget = viewer.window.add_plugin_dock_widget("napari-epitome", "Learn")
    viewer.open_sample("napari-epitome", "astronaut")
    widget.learn_button.click()
    while widget.bar.busy:
        wait(50)
    viewer.cursor.position = (100, 205)
    wait(500)
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(
        IMAGES / "napari-learn.png", optimize=True
    )
    viewer.close()


if __name__ == "__main__":
    main()
