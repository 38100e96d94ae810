"""The commands of segmentation that are no job steps. Nothing heavy is imported until one runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from epitomic.cli import flags
from epitomic.cli.console import say, showing_progress
from epitomic.errors import InputError

if TYPE_CHECKING:
    from epitomic.datasets.read import Image

Table = Annotated[
    str, typer.Option("--output", "-o", metavar="PATH.csv", help="The table to write.")
]
_POINT_COLUMNS = ("image", "frame", "z", "y", "x", "score")


def tag_epitome(
    model: flags.ModelFile,
    tags: Annotated[
        str, typer.Argument(metavar="TAGS", help="Labels over the picture from epitomic mean.")
    ],
    output: flags.ModelOutput,
    image: Annotated[
        str | None, typer.Option(metavar="PATH", help="The tags lie over this image instead.")
    ] = None,
    fill: Annotated[
        bool, typer.Option("--fill", help="Untagged places take the tags of those like them.")
    ] = False,
    names: Annotated[str | None, typer.Option(help="Such as 1=cell,2=background.")] = None,
    axes: flags.Axes = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Make a label model from tags painted on an epitome, or on one part of an image."""
    import epitomic as ep
    from epitomic.datasets.guard import check_file, local_path
    from epitomic.model.fitting import require_kind
    from epitomic.model.source import Source

    check_file(output, inputs=[each for each in (model, tags, image) if each], overwrite=overwrite)
    require_kind(epitome := ep.load(model), ["epitome"])
    painted, source = _only(tags, labels=True).data, None
    if image:
        opened = _only(image, axes=axes, spatial_ndim=epitome.spatial_ndim)
        source = Source(opened.data, opened.axes)
    with showing_progress():
        made = ep.tag_epitome(epitome, painted, image=source, fill=fill, names=names)
    made.save(local_path(output))
    say(f"Wrote {output}")


def detect(
    inputs: flags.Inputs,
    output: Table,
    model: Annotated[str, typer.Option("--model", "-m", metavar="PATH", help="A label model.")],
    label: Annotated[int | None, typer.Option(help="The class, if there are several.")] = None,
    size: Annotated[float | None, typer.Option(help="The part's width in pixels.")] = None,
    threshold: Annotated[float, typer.Option(help="The least score, up to 1.")] = 0.5,
    axes: flags.Axes = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """List every occurrence of a tagged part or class, with its score."""
    import numpy as np

    import epitomic as ep
    from epitomic.model.fitting import require_kind
    from epitomic.model.source import Source

    require_kind(loaded := ep.load(model), ["labels"])

    def points(image: "Image") -> Iterator[Sequence[object]]:
        source = Source(image.data, image.axes)
        found = ep.detect(source, loaded, label=label, size=size, threshold=threshold)
        count = len(source.frames)
        for point, score in zip(found.points.tolist(), found.scores.tolist(), strict=True):
            frame = int(np.ravel_multi_index((0, *point[:count]), (1, *source.frames)))
            yield image.ref.name, frame, *[0, 0, *point[count:]][-3:], round(score, 4)

    reading = {"axes": axes, "spatial_ndim": loaded.spatial_ndim}
    _tabulate(inputs, reading, points, output, _POINT_COLUMNS, overwrite)


def areas(
    inputs: flags.Inputs,
    output: Table,
    model: Annotated[
        str | None, typer.Option("--model", "-m", metavar="PATH", help="Gives the classes' names.")
    ] = None,
    axes: flags.Axes = None,
    spatial_ndim: flags.SpatialNdim = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """List the area of each class in each frame of label images."""
    import epitomic as ep
    from epitomic.model.fitting import require_kind
    from epitomic.model.source import Source
    from epitomic.tasks.segmentation.areas import Area, measure

    if loaded := model and ep.load(model):
        require_kind(loaded, ["labels"])
        spatial_ndim = spatial_ndim or loaded.spatial_ndim

    def rows(image: "Image") -> list[Area]:
        space = slice(-image.axes.spatial_ndim, None)
        (unit, *others), sides = set(image.layout.units[space]), image.layout.scale[space]
        size, unit = ([abs(side) for side in sides], unit) if unit and not others else (1, "pixel")
        return measure(Source(image.data, image.axes), image.ref.name, loaded or None, size, unit)

    reading = {"axes": axes, "spatial_ndim": spatial_ndim, "labels": True}
    _tabulate(inputs, reading, rows, output, Area._fields, overwrite)


def _tabulate(
    inputs: Sequence[str],
    reading: dict[str, Any],
    rows_of: Callable[["Image"], Any],
    output: str,
    columns: Sequence[str],
    overwrite: bool,
) -> None:
    from epitomic.batch.dataset import naming
    from epitomic.datasets.guard import check_table, local_path
    from epitomic.tables import write_csv

    check_table(output, columns, overwrite)
    rows: list[Sequence[object]] = []
    with showing_progress():
        images, failures = _open(inputs, **reading)
        for image in images:
            with naming(image.ref):
                rows += rows_of(image)
    write_csv(local_path(output), columns, rows)
    say(f"Wrote {output}")
    if failures:
        raise InputError(f"{failures} image(s), named above, were left out.")


def _open(inputs: Sequence[str], **reading: Any) -> tuple[Sequence["Image"], int]:
    """Return the images that can be read, and how many cannot."""
    from epitomic.batch.dataset import open_dataset
    from epitomic.batch.report import Report

    report = Report()
    return open_dataset(inputs, report, **reading).images, len(report.failures)


def _only(path: str, **reading: Any) -> "Image":
    (image, *others), failures = _open([path], **reading)
    if others or failures:
        raise InputError(f"{path} holds several images; name one.")
    return image


COMMANDS: list[Callable[..., None]] = [tag_epitome, detect, areas]
