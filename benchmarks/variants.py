"""What several sizes, tessellations and transforms cost and gain, by the default method."""

import numpy as np
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import epitomic as ep
from common import middle, parser_for, read, row, table, timed
from speed import small_images


def cost(folder):
    images = list(small_images(folder).values())[:3]
    table("Options", "learn", "Against the default", "match", "Against the default")
    first = None
    for options in [
        {},
        {"patch_size": 24},
        {"patch_sizes": [24, 12, 4]},
        {"tessellation": [24, 12, 8]},
        {"tessellation": [24, 12, 4]},
        {"transforms": "dihedral"},
        {"transforms": "rotations"},
        {"brightness_invariant": True},
    ]:
        times = np.zeros(2)
        for image in images:
            learning, epitome = timed(lambda i=image, o=options: ep.learn(i, **o), 2)
            matching, _ = timed(lambda i=image, e=epitome: ep.match(i, e.replace()), 2)
            times += np.array([learning, matching]) / len(images)
        first = times if first is None else first
        cells = [
            cell
            for t, t0 in zip(times, first, strict=True)
            for cell in (f"{t:.2f} s", f"{t / t0:.1f}×")
        ]
        row(f"`{options}`" if options else "default", *cells)


def tessellation(folder):
    """Coherence is how well whole 24×24 patches fit the epitome, in nats a pixel."""
    table("Image", "PSNR: 24", "24, 12, 8", "Coherence: 8", "24, 12, 8", "Won by 12 or 24")
    for name, image in small_images(folder).items():
        large, small = (ep.learn(image, patch_size=size) for size in (24, 8))
        both = ep.learn(image, tessellation=[24, 12, 8])
        psnr = [
            peak_signal_noise_ratio(image, ep.reconstruct(image, e).astype(float))
            for e in (large, both)
        ]
        fits = [
            ep.match(image, e.replace(patch_size=24)).log_likelihood.mean() for e in (small, both)
        ]
        won = (ep.tessellate(image, both) > 8).mean()
        row(name, *(f"{x:.1f} dB" for x in psnr), *(f"{x / 576:.2f}" for x in fits), f"{won:.0%}")


def dihedral(folder):
    """The exact log-likelihood of patches that learning did not see."""
    if folder:
        sections = [read(path) for path in sorted(folder.glob("isbi2012/images/*.png"))]
        seen, unseen = sections[:8], [middle(image, 256) for image in sections[-4:]]
    else:
        seen, unseen = ([half / 255] for half in np.split(data.immunohistochemistry().mean(2), 2))
    table("Epitome", "Area", "Held-out nats a patch")
    for side, transforms in [(128, "none"), (128, "dihedral"), (90, "dihedral"), (64, "dihedral")]:
        epitome = ep.learn(seen, shape=side, transforms=transforms)
        fit = np.mean([each.log_likelihood for each in ep.match(unseen, epitome, method="exact")])
        row(f"{side}², {transforms}", f"{(side / 128) ** 2:.0%}", f"{fit:.2f}")


if __name__ == "__main__":
    items = {item.__name__: item for item in (cost, tessellation, dihedral)}
    arguments = parser_for(items, __doc__).parse_args()
    for item in arguments.items:
        items[item](arguments.data)
