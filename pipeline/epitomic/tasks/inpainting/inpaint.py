"""`inpaint`: missing pixels predicted from the epitome."""

from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter

import numpy as np
from scipy import ndimage

from epitomic.blocks.task import Output, Reach, Task, Tile
from epitomic.kernels.arrays import Array, window_sums
from epitomic.kernels.transfer import Reader
from epitomic.model.epitome import Epitome
from epitomic.model.fitting import sources_for
from epitomic.model.learn import learn
from epitomic.model.matcher import QUICK, matcher_of
from epitomic.model.source import ArrayLike, Source, with_marks
from epitomic.tasks.common import run_each


class InpaintTask(Task):
    activity = "Filling in"

    def __init__(self, epitome: Epitome | None) -> None:
        self._epitome = epitome
        self.outputs = {"inpainted": Output("float32", is_image=True)}

    def fit(self, source: Source) -> "InpaintTask":
        return self.but(reach=Reach.whole_frames(source))

    def prepare(self, source: Source) -> tuple[Source, Epitome]:
        used = None if source.marks is None else np.asarray(source.marks) == 0
        shape = tuple(min(32, side) for side in source.space)
        return source, self._epitome or learn(replace(source, mask=used), shape=shape, n_iter=5)

    def apply(self, tile: Tile) -> Mapping[str, Array]:
        source, epitome = tile.state
        values, matcher = tile.values.copy(), matcher_of(epitome, 0)
        values[source.read_marks(tile.region) != 0] = np.nan
        mean = epitome.as_volumes()[0]
        reader = Reader(matcher.atlas, [np.concatenate([mean, np.ones_like(mean[..., :1])], 3)])
        for _ in range(3):
            missing = np.isnan(values[..., 0])
            matches = matcher.match(matcher.prepare(values), sweeps=QUICK)
            seen = window_sums(1.0 - missing, matcher.atlas.patch) / np.prod(matcher.atlas.patch)
            votes = reader.read(matches, seen**2 * (seen > 0.3), 0.25)
            reached = missing & (votes[..., -1] > 0)
            values[reached] = votes[reached][:, :-1] / votes[reached][:, -1:]
        nearest = ndimage.distance_transform_edt(np.isnan(values[..., 0]), None, False, True)
        return {"inpainted": values[tuple(nearest)]}


def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None,
    epitome: Epitome | None = None,
    *,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
) -> ArrayLike:
    """Return an image with the pixels that are NaN, or True in `mask`, predicted."""
    sources = sources_for(epitome, image, channel_axis, spatial_ndim, optional=True)
    return run_each(InpaintTask(epitome), image, with_marks(sources, mask), itemgetter("inpainted"))
