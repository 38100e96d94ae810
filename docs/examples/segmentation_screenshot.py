"""Make the picture of the Segment widget. It needs a display."""

from skimage import data, draw

from napari_screenshots import dock, photograph, wait

STROKES = {
    1: [(30, 20, 120, 60), (150, 130, 200, 90), (20, 200, 60, 260)],
    2: [(300, 330, 330, 400), (420, 250, 470, 330), (250, 420, 300, 470)],
}

viewer, widget = dock("Segment")
viewer.add_image(data.immunohistochemistry(), name="tissue")
widget.form.fields["names"].value = "1=gland, 2=stroma"
widget.strokes.new_button.click()
strokes = viewer.layers["tissue strokes"]
strokes.brush_size, strokes.opacity = 5, 1
for label, lines in STROKES.items():
    for line in lines:
        for point in zip(*draw.line(*line), strict=True):
            strokes.paint(point, label, refresh=False)
strokes.refresh()
wait(100)
while widget.updating:
    wait(100)
viewer.reset_view()
photograph(viewer, "segment-widget.png")
