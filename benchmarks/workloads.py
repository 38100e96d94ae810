"""Made-up inputs of every kind, and each task as Python and as a command."""

from dataclasses import dataclass
from math import prod

import numpy as np
import tifffile
from skimage import data

import epitomic as ep

INPUTS = {  # axes, shape and type
    "64": ("YX", (64, 64), np.uint8),
    "1024": ("YX", (1024, 1024), np.uint8),
    "uint16": ("YX", (1024, 1024), np.uint16),
    "8192": ("YX", (8192, 8192), np.uint8),
    "channels": ("CYX", (16, 256, 256), np.uint16),
    "volume": ("ZYX", (256, 256, 256), np.uint8),
    "few": ("TYX", (4, 96, 96), np.uint8),
    "frames": ("TYX", (100, 96, 96), np.uint8),
    "long": ("TYX", (1000, 96, 96), np.uint8),
}
FOR_VIDEO = ("track", "motion")


@dataclass
class Scene:
    """A disc of gravel that drifts over brick, with noise, strokes on both, and small holes."""

    letters: str
    image: np.ndarray
    strokes: np.ndarray
    holes: np.ndarray
    disc: np.ndarray  # in the first plane

    @classmethod
    def named(cls, name, seed=0):
        letters, shape, dtype = INPUTS[name]
        rng, side = np.random.default_rng(seed), shape[-1]
        back, front = (np.pad(a, (0, side), "symmetric") for a in (data.brick(), data.gravel()))
        y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
        disc, planes = np.hypot(y, x) < 0.5, []
        for at in range(prod(shape[:-2])):
            shift = 0 if letters[0] == "C" else round(side / 5 * np.sin(at / 12))
            moved = (np.roll(a[:side, :side], shift, 1) for a in (disc, front))
            plane = np.where(*moved, back[:side, :side]) + 8 * rng.standard_normal(disc.shape, "f4")
            planes.append((plane.clip(0, 255) * (np.iinfo(dtype).max // 255)).astype(dtype))
        strokes = np.zeros(shape[letters[0] == "C" :], np.uint8)
        first = strokes.reshape(-1, side, side)[0]
        for row, label in ((0.4, 1), (0.5, 1), (0.6, 1), (0.05, 2), (0.15, 2), (0.9, 2)):
            first[round(row * side) :][:3, side // 3 : side // 3 + min(200, side // 3)] = label
        spots = np.arange(side) % 64 // 6 == 4
        holes = np.broadcast_to(spots & spots[:, None], strokes.shape).astype(np.uint8)
        return cls(letters, np.reshape(planes, shape), strokes, holes, disc.astype(np.uint8))

    @property
    def axes(self):
        channel_axis = 0 if "C" in self.letters else None
        return {"channel_axis": channel_axis, "spatial_ndim": 2 + ("Z" in self.letters)}

    def suits(self, task):
        return "T" in self.letters or task not in FOR_VIDEO

    def save(self, folder):
        """Write the files that `COMMANDS` name."""
        for name in ("image", "strokes", "holes", "disc"):
            array = getattr(self, name)
            axes = {"axes": self.letters[-array.ndim :]}
            tifffile.imwrite(folder / f"{name}.tif", array, ome=True, metadata=axes)


# Each takes a scene and the results of those before it.
PYTHON = {
    "learn": lambda s, made: ep.learn(s.image, **s.axes),
    "reconstruct": lambda s, made: ep.reconstruct(s.image, made["learn"], **s.axes),
    "edit": lambda s, made: ep.edit(s.image, made["learn"], made["learn"].mean + 1, **s.axes),
    "learn-labels": lambda s, made: ep.learn_labels(s.image, s.strokes, **s.axes),
    "segment": lambda s, made: ep.segment(s.image, made["learn-labels"], **s.axes),
    "layers": lambda s, made: ep.separate_layers(s.image, scribbles=s.strokes, **s.axes).layers,
    "track": lambda s, made: ep.track(s.image, s.disc, **s.axes),
    "motion": lambda s, made: ep.estimate_motion(s.image[:-1], s.image[1:], **s.axes),
    "index": lambda s, made: ep.build_index(s.image, **s.axes),
    "search": lambda s, made: ep.search(made["index"], like=0),
    "denoise": lambda s, made: ep.denoise(s.image, **s.axes),
    "inpaint": lambda s, made: ep.inpaint(s.image, s.holes, **s.axes),
    "upscale": lambda s, made: ep.upscale(s.image, 2, **s.axes),
}
COMMANDS = {
    "learn": "learn image.tif -o learn.epitome",
    "reconstruct": "reconstruct image.tif -m learn.epitome -o reconstruct.zarr",
    "mean": "mean learn.epitome -o mean.tif",
    "edit": "edit image.tif -m learn.epitome --painted mean.tif -o edit.zarr",
    "learn-labels": "learn-labels image.tif --strokes strokes.tif -o learn-labels.epitome",
    "segment": "segment image.tif -m learn-labels.epitome -o segment.zarr",
    "layers": "layers image.tif --scribbles strokes.tif -o layers.zarr",
    "track": "track image.tif --objects disc.tif -o track.zarr",
    "motion": "motion image.tif -o motion.zarr",
    "index": "index image.tif -o index.epitome",
    "search": "search index.epitome --region {box}",
    "denoise": "denoise image.tif -o denoise.zarr",
    "inpaint": "inpaint image.tif --mask holes.tif -o inpaint.zarr",
    "upscale": "upscale image.tif -o upscale.zarr",
}
