"""Gaussian noise in a photograph, and counted photons in a micrograph."""

import numpy as np
from skimage import data

import epitomic as ep
from figures import save

rng = np.random.default_rng(0)
photograph, cell = data.astronaut()[40:232, 130:322], data.cell()[280:472, 330:522]
pairs = [
    (photograph, rng.normal(photograph, 25), {"channel_axis": -1}),
    (cell, 10.0 * rng.poisson(cell / 10), {}),
]
panels = {}
for name, (clean, noisy, axes) in zip(("photograph", "cell"), pairs, strict=True):
    print(ep.estimate_noise(noisy, **axes).describe())
    denoised = ep.denoise(noisy, **axes)
    shown = {
        "Clean": clean,
        "Noisy": noisy,
        "Denoised": denoised,
        "Removed,": 128 + noisy - denoised,
    }
    panels |= {f"{title} {name}": x.clip(0, 255).astype(np.uint8) for title, x in shown.items()}
save("denoising", panels)
