"""Make the picture of the Search widget by driving it. It needs a display."""

import numpy as np
from skimage import data

from napari_screenshots import dock, photograph, press, wait

viewer, widget = dock("Search")
viewer.window.resize(1280, 860)
viewer.add_image(data.lfw_subset(), name="faces")
press(widget, widget.index_button)
viewer.dims.set_current_step(0, 2)
widget.box_button.click()
widget.boxes.layer.add_rectangles(np.array([(2, 4, 2), (2, 4, 22), (2, 13, 22), (2, 13, 2)]))
while not widget.results.hits or widget.results.busy:
    wait(200)
gallery = widget.results.gallery
gallery.setCurrentIndex(gallery.source.index(0, 2))
wait(1500)
photograph(viewer, "search.png")
