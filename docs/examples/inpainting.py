"""A fence taken from a wall, and a wide hole filled in tissue."""

import numpy as np
from skimage import data
from skimage.restoration import inpaint_biharmonic

import epitomic as ep
from figures import save

y, x = np.indices((160, 160))
fence = ((x + y) % 44 < 9) | ((x - y) % 44 < 9)
hole = np.hypot(x - 80, y - 80) < 36
wall = np.where(fence, 0.0, data.brick()[:160, :160])
tissue = np.where(hole[..., None], 0.0, data.immunohistochemistry()[:160, :160])
panels = [
    ("Behind a fence", wall),
    ("Biharmonic", inpaint_biharmonic(wall, fence)),
    ("inpaint", ep.inpaint(wall, fence)),
    ("A wide hole", tissue),
    ("Biharmonic", inpaint_biharmonic(tissue, hole, channel_axis=-1)),
    ("inpaint", ep.inpaint(tissue, hole, channel_axis=-1)),
]
save("inpainting", panels, 3, 320)
