"""Paint the mortar of a wall once, on its epitome."""

import numpy as np
from skimage import data

import epitomic as ep
from figures import save

wall = np.dstack([data.brick()[:256, :256]] * 3)
epitome = ep.learn(wall, shape=48, channel_axis=-1)
painted = epitome.mean.copy()
painted[painted[..., 0] > 135] = (230, 150, 20)
panels = {
    "Image": wall,
    "Epitome, 48 x 48, enlarged": epitome.mean,
    "Painted": painted,
    "Edited image": ep.edit(wall, epitome, painted),
}
save("editing", panels)
