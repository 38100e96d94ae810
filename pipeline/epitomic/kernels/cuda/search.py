"""The GPU's `Matches` and `Searcher`."""

from math import prod

import numpy as np

from epitomic.kernels.arrays import LANES, Array, Triple, triple
from epitomic.kernels.cuda.runtime import Resident, download, empty, upload
from epitomic.kernels.cuda.sweep import Cells, Model, Patches, Ranking, sweep_cells
from epitomic.kernels.cuda.warp import WARP
from epitomic.kernels.search import KEPT
from epitomic.kernels.seeds import Seeds
from epitomic.kernels.sweep import Effort
from epitomic.kernels.table import Table, Tiles
from epitomic.kernels.windows import Windows

_CELLS = {1: (1, 1, 64), 2: (1, 8, 8), 3: (4, 4, 4)}


def elements(windows: Windows, rows: Array | None = None) -> Array:
    """Return the offset of each value within a window, or within one with other row offsets."""
    rows = windows.rows if rows is None else rows
    return np.asarray(rows[:, None] + np.arange(windows.row_length), np.int32)


class CudaMatches:
    def __init__(self, tiles: Tiles) -> None:
        self.tiles, self.count, self.swept = tiles, prod(tiles.shape), False
        (_, height, width), size = tiles.block, tiles.windows.size
        steps = np.multiply(tiles.stride, [height * width, width, 1]) * tiles.n_features
        self.patches = Patches(
            upload(tiles.values),
            upload(elements(tiles.windows)),
            tiles.shape[1:],
            triple(tuple(steps)),
            size,
            size * tiles.shape[0],
            tiles.n_terms,
        )
        slots = self.count * KEPT
        self.earlier = empty(slots, np.int32)  # the mappings before the last sweep
        offsets = empty(slots if tiles.n_terms > 1 else 1)
        self.ranking = Ranking(empty(slots, np.int32), empty(slots), offsets, empty(self.count))

    @property
    def best(self) -> Array:
        return download(self.ranking.mappings)[::KEPT].reshape(self.tiles.shape)

    @property
    def log_sum(self) -> Array:
        return download(self.ranking.log_sum).astype(float).reshape(self.tiles.shape)


class CudaSearcher:
    def __init__(self, table: Table, seeds: Seeds, alike: Array | None = None) -> None:
        windows, tree = table.atlas.windows(table.n_features), seeds.tree(table.n_features)
        self._model = Resident(
            *table.in_bits(),
            windows.starts,
            elements(windows),
            np.zeros(0, np.int32) if alike is None else alike,
            tree.basis[:-LANES],
            elements(windows, tree.offsets[:: len(tree.offsets) // len(windows.rows)]),
            tree.key,
            tree.threshold,
            tree.leaves,
        )
        self._atlas = table.atlas
        self._moves: dict[Triple, Resident] = {}

    def sweep(self, matches: CudaMatches, effort: Effort) -> None:
        stride, (tiles, *grid) = matches.tiles.stride, matches.tiles.shape
        moves = self._moves.setdefault(stride, Resident(self._atlas.moves(stride)))
        model = Model(*self._model.on_device, *moves.on_device)
        size = _CELLS[3 if grid[0] > 1 else 2 if grid[1] > 1 else 1]
        cells = Cells(size, triple(tuple(-(-np.array(grid) // size))), matches.swept)
        earlier, ranking = (
            matches.ranking.mappings,
            matches.ranking._replace(mappings=matches.earlier),
        )
        threads = tiles * prod(cells.grid) * WARP
        sweep_cells(threads, model, matches.patches, cells, effort, earlier, ranking)
        matches.earlier, matches.ranking, matches.swept = earlier, ranking, True
