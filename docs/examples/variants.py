"""Turned patches, uneven lighting, edges, and a new image."""

import numpy as np
from skimage import data

import epitomic as ep
from figures import save

bricks, gravel = data.brick()[:256, :256], data.gravel()[:256, :256]
turned = np.rot90(bricks)
lit = gravel / 2 + np.linspace(0, 130, 256)
invariant = ep.learn(gravel / 2, brightness_invariant=True)
panels = {
    "Turned bricks, plain epitome": ep.reconstruct(turned, ep.learn(bricks)),
    "Uneven light, plain epitome": ep.reconstruct(lit, ep.learn(gravel / 2)),
    "Epitome of edges": 255 * ep.learn(bricks, measurement="edges").mean[..., 1],
    "Gravel": gravel,
    "With dihedral transforms": ep.reconstruct(turned, ep.learn(bricks, transforms="dihedral")),
    "Invariant to brightness": ep.reconstruct(lit, invariant),
    "Epitome of gradients along x": 128 + 3 * ep.learn(bricks, measurement="gradient").mean[..., 1],
    "Sampled from its epitome": ep.sample(ep.learn(gravel), 256),
}
save("variants", panels)
