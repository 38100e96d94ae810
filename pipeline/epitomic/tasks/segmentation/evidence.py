"""What the matches and measurements say at the painted pixels.

Some of those pixels are *judged*: votes on them decide the weights. Pixels from all over the same
tiles follow them, and show how common each class is.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import Any

import numpy as np
from scipy import sparse

from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map
from epitomic.progress import report
from epitomic.tasks.segmentation.geometry import Place, evenly
from epitomic.tasks.segmentation.optics import Sight
from epitomic.tasks.segmentation.pyramid import sample
from epitomic.tasks.segmentation.strokes import FOLDS, Strokes, thinned
from epitomic.tasks.segmentation.study import Study
from epitomic.tasks.segmentation.views import View, pooled

_JUDGED = 1200
_FEWEST_JUDGED = 32  # of each class
_JUDGED_TILES = {2: 6, 3: 3}
_TYPICAL = 600

Rows = dict[object, Any]  # for each view and each kind of input, a row for each point


class Evidence:
    """`shades` and `descriptors` give for each level the values at painted and at judged pixels."""

    def __init__(self, study: Study, strokes: Strokes) -> None:
        self.study, self.strokes = study, strokes
        automatic = study.options.measurement == "auto" and study.options.scales is None
        self._networks = (0, 1) if automatic and 0 in study.pools else ()
        self._described = [level for level in study.pools[-2:] if study.textures.views_at(level)]
        tiles = evenly(len(strokes.places), _JUDGED_TILES[study.ndim])
        chosen = self._choose(np.isin(strokes.tile, tiles))
        parts = []
        for tile, place in enumerate(strokes.places):
            parts.append(self._rows(place, "painted", strokes.points[:, strokes.tile == tile]))
            report("Matching", (tile + 1) / len(strokes.places))
        self._sights = [study.sights.at(strokes.places[tile]) for tile in tiles]
        typical = [sight.anywhere(_TYPICAL // len(tiles)) for sight in self._sights]
        for tile, points in zip(tiles, typical, strict=True):
            parts.append(self._rows(strokes.places[tile], "typical", points))
        rows = {key: _stacked([part[key] for part in parts]) for key in parts[0]}

        painted, others = len(strokes.classes), np.arange(_TYPICAL // len(tiles) * len(tiles))
        judged = np.concatenate([chosen, painted + others])
        self.classes = strokes.classes[chosen]
        self._folds = np.concatenate([strokes.folds[chosen], others % FOLDS])
        self._points = np.hstack([strokes.points[:, chosen], *typical])
        self._tiles = np.concatenate(
            [np.searchsorted(tiles, strokes.tile[chosen]), others // typical[0].shape[1]]
        )
        both = {key: (each[:painted], each[judged]) for key, each in rows.items()}
        self.carriers = {view: both[view] for view in study.optics.views}
        self.shades = {level: both["shades", level] for level in self._networks}
        self.descriptors = {level: both["descriptors", level] for level in self._described}

    def pooled(self, view: View, tags: Array) -> dict[int, Array]:
        """Return (position, value) tags at the judged pixels, averaged at each level."""
        found: dict[int, Array] = {}
        for tile, sight in enumerate(self._sights):
            here = self._tiles == tile
            for level, maps in pooled(sight.landing(view), tags, self.study.pools).items():
                votes = found.setdefault(level, np.empty((len(here), len(maps)), np.float32))
                votes[here] = sample(maps, self._points[:, here], level)
        return found

    def held_out(self, votes: Array) -> Array:
        """From every fold's votes on the judged pixels, take those of each pixel's own fold."""
        votes = votes.reshape(len(votes), FOLDS, -1)
        return np.asarray(votes[np.arange(len(votes)), self._folds])

    def _choose(self, allowed: Array) -> Array:
        classes, count = self.strokes.classes, len(self.strokes.values)
        most = max(_FEWEST_JUDGED, _JUDGED // count)
        members = (np.flatnonzero(allowed & (classes == number)) for number in range(count))
        return np.sort(np.concatenate([thinned(each, most) for each in members]))

    def _rows(self, place: Place, role: str, points: Array) -> Rows:
        """A tile whose points are as they were last time need not be looked at again."""
        known, rows = self.study.notes.get((place, role), (None, {}))
        if known is None or not np.array_equal(known, points):
            rows = self._measure(self.study.sights.at(place), points)
            self.study.notes[place, role] = points, rows
        return rows

    def _measure(self, sight: Sight, points: Array) -> Rows:
        def carriers(view: View) -> sparse.csr_array:
            return sight.landing(view).carriers(points)

        def shades(level: int) -> Array:
            return sample(sight.shades(level), points, level)

        jobs: dict[object, Callable[[], Any]] = {
            **{view: partial(carriers, view) for view in self.study.optics.views},
            **{("shades", level): partial(shades, level) for level in self._networks},
        }
        rows = dict(zip(jobs, parallel_map(call, jobs.values()), strict=True))
        for level in self._described:
            rows["descriptors", level] = self.study.textures.at(sight, points, level)
        return rows


def land(carriers: sparse.csr_array, classes: Array, weights: Array) -> Array:
    """Write points of (fit, point) weights on an epitome: return (pixel, fit and class)."""
    labels = np.zeros((len(classes), len(weights), classes.max() + 1), np.float32)
    labels[np.arange(len(classes)), :, classes] = weights.T
    return np.asarray(carriers.T @ labels.reshape(len(classes), -1))


def _stacked(parts: Sequence[Any]) -> Any:
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)
