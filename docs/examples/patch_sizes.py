"""Small patches are sharp, large ones are coherent, and several sizes are both."""

from skimage import data

import epitomic as ep
from figures import save

image = data.brick()[:256, :256]
epitomes = {
    "8": ep.learn(image, patch_size=8),
    "24": ep.learn(image, patch_size=24),
    "24, 12, 4 sharing": ep.learn(image, patch_sizes=[24, 12, 4]),
    "24, 12, 8 competing": ep.learn(
        image, tessellation=[24, 12, 8], tessellation_prior="description"
    ),
}
panels = {f"Epitome: {name}": epitome.mean for name, epitome in epitomes.items()}
panels["Image"] = image
panels |= {
    f"Rebuilt: {name}": ep.reconstruct(image, epitomes[name]) for name in list(epitomes)[1::2]
}
panels["Winning size; white is 24"] = (
    ep.tessellate(image, epitomes["24, 12, 8 competing"]) * 255 / 24
)
save("patch-sizes", panels)
