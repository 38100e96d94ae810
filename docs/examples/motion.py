"""Two things cross a panning photograph: their flow, their tracks, and the scene without them."""

import numpy as np
from skimage import color, data

import epitomic as ep
from figures import save

y, x = np.indices((160, 160))
video = np.stack([data.coffee()[::2, ::2][20:180, 40 + 3 * t : 200 + 3 * t] for t in range(9)])
labels = np.zeros(video.shape[:3], np.uint8)
for t in range(9):
    for label, source, (row, column) in (
        (1, data.astronaut()[::4, ::4], (50, 30 + 12 * t)),
        (2, data.immunohistochemistry()[150:, 350:], (135 - 5 * t, 130 - 11 * t)),
    ):
        inside = np.hypot(y - row, x - column) < 22
        video[t][inside] = source[y[inside] - row + 30, x[inside] - column + 56]
        labels[t][inside] = label

down, right = ep.estimate_motion(video[6], video[7], channel_axis=-1)
tracked = ep.track(video, labels[0], channel_axis=-1)
layers = ep.separate_layers(video, channel_axis=-1, spatial_ndim=2)

hue, speed = np.arctan2(down, right) / (2 * np.pi) % 1, np.hypot(down, right) / 12
panels = {
    "Frame 0": video[0],
    "Frame 6": video[6],
    "Flow to frame 7": 255 * color.hsv2rgb(np.dstack([hue, speed.clip(0, 1), np.ones_like(hue)])),
    "Tracked from frame 0": 255 * color.label2rgb(tracked[6], video[6]),
    "Alpha, without labels": 255 * layers.alpha[6],
    "Back": layers.back[6],
}
save("motion", panels, 3, 240)
