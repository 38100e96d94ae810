"""For each position, the others that explain its patches best: a search of the epitome itself."""

import numpy as np

from epitomic.kernels.arrays import Array, unrolled
from epitomic.kernels.search import Effort, Matches, Searcher, Tiles
from epitomic.kernels.seeds import Seeds
from epitomic.kernels.table import Table
from epitomic.kernels.threads import parallel_map, split

_WIDTH = 16
_ROUNDS = (Effort(False, seed=True), Effort(True, reach=np.inf, budget=64))


def find_alike(table: Table, seeds: Seeds, typical: Array) -> Array:
    """Return (position, other positions), given each pixel's typical features."""
    sheet, count = unrolled(typical, table.patch), table.bias.size
    axis = int(np.argmax(table.shape))
    bands = [
        Tiles(
            sheet.take(range(band.start, band.stop + table.patch[axis] - 1), axis)[None],
            table.patch,
        )
        for band in split(table.shape[axis], 8)
    ]
    found = [Matches.none(tiles, _WIDTH + 1) for tiles in bands]
    alike = None
    for effort in _ROUNDS:
        searcher = Searcher(table, seeds, alike)
        jobs = [
            (searcher, tiles, matches, effort) for tiles, matches in zip(bands, found, strict=True)
        ]
        list(parallel_map(lambda job: Searcher.sweep(*job), jobs))
        best = np.concatenate([matches.positions[0] for matches in found], axis).reshape(count, -1)
        is_self = best == np.arange(count)[:, None]
        alike = np.where(is_self, best[:, -1:], best)[:, :_WIDTH].copy()
    return np.asarray(alike)
