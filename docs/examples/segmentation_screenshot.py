"""Make the picture of the Segment widget. It needs a display."""

from skimage import data, draw

from napari_screenshots import dock, photograph, wait

STROKES = {
    1: [(40, 30, 110, 60), (80, 340, 180, 400), (360, 290, 420, 330), (330, 70, 430, 110)],
    2: [(280, 200, 300, 280), (330, 420, 450, 450), (60, 490, 200, 485), (340, 190, 440, 205)],
}

viewer, widget = dock("Segment")
viewer.add_image(data.immunohistochemistry(), name="tissue")
widget.classes.form.fields["names"].value = "1=gland, 2=stroma"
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
photograph(viewer, "segment-widget.png")
