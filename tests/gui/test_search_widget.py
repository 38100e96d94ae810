import csv
from dataclasses import replace

import numpy as np
import pytest
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import (
    mouse_move_callbacks,
    mouse_press_callbacks,
    mouse_release_callbacks,
)
from numpy.testing import assert_allclose
from PIL import Image
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QLineEdit

import epitomic as ep
from gui.gui_helpers import answer, finish, names, show_model
from retrieval.retrieval_helpers import (
    PLANTED,
    drawn_index,
    place_of,
    region_of,
    scene_index,
    scenes,
)

PICTURE = Qt.ItemDataRole.DecorationRole


@pytest.fixture
def widget(viewer):
    return viewer.window.add_plugin_dock_widget("napari-epitome", "Search")[1]


def settle(qtbot, widget):
    """Wait for the search and its thumbnails, and return the hits."""
    finish(qtbot, widget)
    for _ in range(2):
        qtbot.wait(30)
        qtbot.waitUntil(lambda: not widget.results.busy, timeout=180_000)
    return widget.results.hits


def best(qtbot, widget, count):
    return tuple(sorted(settle(qtbot, widget).order[:count]))


def cell(widget, place):
    model = widget.results.gallery.source
    return model.index(*divmod(place, model.columns))


def click(qtbot, widget, place):
    gallery = widget.results.gallery
    gallery.scrollTo(cell(widget, place))
    middle = gallery.visualRect(cell(widget, place)).center()
    qtbot.mouseClick(gallery.viewport(), Qt.MouseButton.LeftButton, pos=middle)
    return settle(qtbot, widget) and gallery.selected[0]


def draw(widget, frame, box):
    widget.box_button.click()
    rows, columns = ((part.start - 0.5, part.stop - 0.5) for part in box)
    corners = [(*frame, rows[y], columns[x]) for y, x in ((0, 0), (0, 1), (1, 1), (1, 0))]
    widget.boxes.layer.add_rectangles(np.array(corners))


def test_index_a_stack_draw_a_box_and_go_to_a_hit(qtbot, viewer, widget, tmp_path):
    viewer.add_image(scenes(), name="<b>stack", scale=(3, 0.5, 0.5), translate=(0, 40, 7))
    widget.index_button.click()
    assert not widget.results.csv_button.isEnabled(), "it could not save meanwhile"
    assert "Indexed 12 images" in finish(qtbot, widget)
    for motif in ("bars", "rings"):
        viewer.dims.set_current_step(0, first := PLANTED[motif][0])
        draw(widget, [first], place_of(motif, first))
        assert best(qtbot, widget, 4) == PLANTED[motif]
    assert widget.boxes.layer.nshapes == 1
    assert cell(widget, 0).data(PICTURE).width() == 68
    assert cell(widget, 0).data().startswith("<b>stack[")

    hit = click(qtbot, widget, 2)
    rows, columns = place_of("rings", hit.number)
    assert viewer.dims.current_step[0] == hit.number
    middle = (hit.number, rows.start + 11.5, columns.start + 11.5)
    assert_allclose(viewer.layers["match"].data[0].mean(0), middle, atol=2)

    widget.results.bad_button.click()
    assert settle(qtbot, widget).order[-1] == hit.number
    widget.results.order.setCurrentText("Worst first")
    assert click(qtbot, widget, 0).number == hit.number
    widget.results.bad_button.click()
    assert best(qtbot, widget, 4) == PLANTED["rings"]

    answer(widget.results.csv_button, tmp_path / "h.csv")
    finish(qtbot, widget)
    answer(widget.results.sheet_button, tmp_path / "h.png")
    assert finish(qtbot, widget) == "Saved h.png."
    with (tmp_path / "h.csv").open(encoding="utf-8-sig") as file:
        assert sorted(int(row["frame"]) for row in [*csv.DictReader(file)][:4]) == [1, 4, 7, 10]
    viewer.layers.remove(widget.models.layer)
    assert widget.results.hits is None


def test_a_box_dragged_with_the_mouse_searches_a_colour_stack(qtbot, viewer, widget):
    viewer.add_image(np.stack([scenes()[:5]] * 3, -1), rgb=True)
    widget.index_button.click()
    finish(qtbot, widget)
    for number, motif, expected in ((1, "rings", (1, 4)), (2, "bars", (2, 4))):
        viewer.dims.set_current_step(0, number)
        widget.box_button.click()
        rows, columns = place_of(motif, number)
        start, stop = (number, rows.start, columns.start), (number, rows.stop, columns.stop)
        for call, kind, position in (
            (mouse_press_callbacks, "mouse_press", start),
            (mouse_move_callbacks, "mouse_move", stop),
            (mouse_release_callbacks, "mouse_release", stop),
        ):
            event = read_only_mouse_event(
                type=kind, is_dragging=True, position=position, pos=np.array(position[1:])
            )
            call(widget.boxes.layer, event)
        assert best(qtbot, widget, 2) == expected


def test_the_gallery_follows_strokes_on_the_epitome(qtbot, viewer, widget):
    viewer.add_image(scenes())
    show_model(qtbot, widget.models, drawn_index())
    widget.strokes.new_button.click()
    strokes = widget.strokes.layer
    strokes.data_setitem(np.nonzero(region_of("rings")), 1)
    assert best(qtbot, widget, 4) == PLANTED["rings"]
    strokes.data_setitem(np.nonzero(region_of("bars")), 2)
    assert best(qtbot, widget, 2) == (4, 10)
    widget.combine.setCurrentText("All but the last colour")
    assert best(qtbot, widget, 2) == (1, 7)
    assert not cell(widget, 0).data(PICTURE).isNull()  # the saved index knows its array again
    strokes.undo()
    strokes.undo()
    assert settle(qtbot, widget) is None
    assert widget.bar.note.text() == "Nothing is painted."


def test_files_open_on_a_click_and_a_changed_one_is_reported(qtbot, viewer, widget, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number in (0, 1, 4, 5):
        Image.fromarray(scenes()[number]).save(folder / f"s{number}.png")
    show_model(qtbot, widget.base, ep.build_index(scenes()[[0, 3, 6, 9]], scene_index().epitome))
    paths = [folder, tmp_path / "i.epitome"]

    def reply():
        if (dialog := QApplication.activeModalWidget()) and paths:
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(paths.pop(0)))
            dialog.accept()

    (timer := QTimer(timeout=reply)).start(10)
    widget.folder_button.click()
    timer.stop()
    assert "i.epitome is ready" in finish(qtbot, widget)
    assert settle(qtbot, widget).best(1)[0].label == "s0"
    widget.unusual_button.click()
    assert settle(qtbot, widget).worst(1)[0].label == "s0"
    for place in (0, 1):
        label = click(qtbot, widget, place).label
        assert [name for name in names(viewer) if name[0] == "s"] == [label, f"{label} heat"]

    click(qtbot, widget, widget.results.hits.order.tolist().index(1))
    draw(widget, [], place_of("rings", 1))
    assert best(qtbot, widget, 2) == (1, 2)
    Image.fromarray(scenes()[2]).save(folder / "s5.png")
    click(qtbot, widget, widget.results.hits.order.tolist().index(3))
    assert "s5.png has changed" in widget.bar.note.text()
    assert "s5" not in names(viewer)


def test_a_hundred_thousand_hits_draw_only_what_is_in_view(qtbot, viewer, widget):
    few = ep.build_index(scenes()[:10, :8, :8], scene_index())
    items = [replace(few.items[0], frames=(100_000,))]
    many = ep.Index(
        few.encoder, items, *(np.tile(a, 10_000) for a in (few.positions, few.surprise))
    )
    show_model(qtbot, widget.models, many)
    widget.unusual_button.click()
    assert len(settle(qtbot, widget)) == 100_000
    widget.results.gallery.scrollToBottom()
    settle(qtbot, widget)
    assert cell(widget, 99_999).data(PICTURE).isNull()  # drawn, though its array is not here
    assert cell(widget, 50_000).data(PICTURE) is None
    assert cell(widget, 99_999).data() == widget.results.hits.worst(1)[0].label


def test_missing_steps_are_explained(qtbot, viewer, widget):
    for button, complaint in [
        (widget.index_button, "Open an image"),
        (widget.box_button, "Choose the index"),
        (widget.results.good_button, "Select a hit"),
        (widget.results.csv_button, "Search first"),
    ]:
        button.click()
        assert complaint in widget.bar.note.text()
    viewer.add_image(scenes()[0])
    show_model(qtbot, widget.models, scene_index())
    draw(widget, [], np.s_[200:220, 200:220])
    settle(qtbot, widget)
    assert "on no image" in widget.bar.note.text()
