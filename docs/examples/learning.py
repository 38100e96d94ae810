"""An epitome, its reconstruction and mapping, and how EM grows it from noise."""

from skimage import data

import epitomic as ep
from figures import save

image = data.immunohistochemistry()[:256, :256]
epitome = ep.learn(image, channel_axis=-1)
position = ep.match(image, epitome).position
panels = {
    "Image, 256 x 256": image,
    "Epitome, 80 x 80, enlarged": epitome.mean,
    "Reconstruction": ep.reconstruct(image, epitome),
    "Mapping": ep.position_colors(position, epitome.shape),
}
save("learning", panels)

steps = []
gravel = data.gravel()[:192, :192]
ep.learn(gravel, method="exact", prior="flat", n_iter=16, callback=steps.append)
save("iterations", {f"Iteration {n}": steps[n - 1].mean for n in (1, 3, 4, 6, 16)}, 5, 192)
