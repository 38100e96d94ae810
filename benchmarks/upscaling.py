"""Upscaling against bicubic interpolation. See docs/benchmarks/upscaling.md."""

import numpy as np
from scipy import ndimage
from skimage import data
from skimage.transform import downscale_local_mean

import epitomic as ep
from common import middle, parser_for, read, row, table, timed


def psnr(fine, truth):
    return -10 * np.log10(np.mean((fine.clip(0, 1) - truth) ** 2))


def bicubic(coarse, scale):
    return ndimage.zoom(coarse, scale, order=3, mode="reflect", grid_mode=True)


def both(truth, scale, examples=None):
    """Return the PSNR of the peer and of ours, from block means."""
    coarse = downscale_local_mean(truth, scale)
    fine = ep.upscale(coarse, scale, examples=examples, spatial_ndim=truth.ndim)
    return psnr(bicubic(coarse, scale), truth), psnr(fine, truth)


def report(name, scores):
    peer, own = np.mean(scores, axis=0)
    row(name, f"{peer:.2f}", f"{own:.2f}", f"{own - peer:+.2f}")


def images_of(folder, name):
    if folder is None:
        samples = ("brick", "grass", "gravel") if name == "brodatz" else ("camera",)
        return {each: getattr(data, each)() / 255 for each in samples}
    return {path.stem: read(path) for path in sorted((folder / name / "images").iterdir())}


def quarters(image):
    return [quarter for half in np.vsplit(image, 2) for quarter in np.hsplit(half, 2)]


def examples(folder):
    table("×4 with examples", "Bicubic", "Ours", "Gain")
    scores = []
    for name, image in images_of(folder, "brodatz").items():
        parts = quarters(image)
        scores += [both(parts[at], 4, parts[:at] + parts[at + 1 :]) for at in range(4)]
        report(name, scores[-4:])
    report("All", scores)


def alone(folder):
    table("Without examples", "Bicubic", "Ours", "Gain")
    for name in "set12", "brodatz":
        crops = [middle(image, 256) for image in images_of(folder, name).values()]
        for scale in 2, 4:
            report(f"{name}, ×{scale}", [both(crop, scale) for crop in crops])


def volumes(folder):
    table("×4 along z", "Cubic", "Ours", "Gain")
    solid = data.binary_blobs(96, 0.08, n_dim=3, rng=1)
    report("Synthetic blobs", [both(ndimage.gaussian_filter(solid * 1.0, 0.8), (4, 1, 1))])


def speed(folder):
    table("Seconds", "Bicubic", "Ours")
    grey = data.camera() / 255
    ep.upscale(grey[:64, :64], 2)  # compiles
    for name, coarse, scale, sharp in [
        ("128×128 ×4, with an example", downscale_local_mean(grey, 4), 4, data.brick() / 255),
        ("512×512 ×4, with an example", grey, 4, data.brick() / 255),
        ("512×512 ×2, without", grey, 2, None),
    ]:
        peer, _ = timed(lambda c=coarse, s=scale: bicubic(c, s))
        own, _ = timed(lambda c=coarse, s=scale, e=sharp: ep.upscale(c, s, examples=e))
        row(name, f"{peer:.2f}", f"{own:.2f}")


ITEMS = {each.__name__: each for each in (examples, alone, volumes, speed)}

if __name__ == "__main__":
    arguments = parser_for(ITEMS, __doc__).parse_args()
    for item in arguments.items:
        ITEMS[item](arguments.data)
