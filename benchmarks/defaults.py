"""Each kind of epitome on each task that takes one, to see if another should be the default."""

import numpy as np
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import epitomic as ep
from common import middle, parser_for, row, table, timed
from retrieval import MOUTH, precision
from retrieval_data import faces

KINDS = [
    {},
    {"patch_size": 6},
    {"patch_size": 12},
    {"tessellation": [16, 8]},
    {"transforms": "dihedral"},
    {"brightness_invariant": True},
]
IMAGES = [middle(getattr(data, name)(), 192) / 255 for name in ("camera", "brick", "coins")]


def denoised(folder, kind):
    for image in IMAGES:
        noisy = np.random.default_rng(0).normal(image, 25 / 255)
        result = ep.denoise(noisy, ep.learn(noisy, shape=48, n_iter=5, **kind))
        yield peak_signal_noise_ratio(image, result.astype(float), data_range=1)


def filled(folder, kind):
    spots = np.arange(192) % 40 // 10 == 2
    holes = spots & spots[:, None]
    for image in IMAGES:
        result = ep.inpaint(image, holes, ep.learn(image, mask=~holes, shape=48, n_iter=5, **kind))
        yield peak_signal_noise_ratio(image[holes], result[holes].astype(float), data_range=1)


def found(folder, kind):
    images, smiling = faces(folder)
    epitome = ep.learn(images, shape=48, measurement="contrast", spatial_ndim=2, **kind)
    index = ep.build_index(images, epitome, spatial_ndim=2)
    for query in np.flatnonzero(smiling)[:20]:
        hits = ep.search(index, image=images[query], region=MOUTH)
        yield precision(hits.scores, smiling, query)[0]


TRIALS = {"denoise": denoised, "inpaint": filled, "search": found}


def outcome(trial, folder, kind):
    try:
        seconds, scores = timed(lambda: list(TRIALS[trial](folder, kind)))
    except ep.InputError:
        return "Not supported"
    return f"{np.mean(scores):.2f} in {seconds:.1f} s"


if __name__ == "__main__":
    given = parser_for(TRIALS, __doc__).parse_args()
    for trial in given.items:  # loads the kernels
        outcome(trial, given.data, {})
    table("Epitome", *given.items)
    for kind in KINDS:
        name = ", ".join(f"`{key}={value!r}`" for key, value in kind.items()) or "Plain, 8×8"
        row(name, *(outcome(trial, given.data, kind) for trial in given.items))
