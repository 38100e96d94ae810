"""Learning and matching beside exact EM by matrix products, warm and on the same cores."""

import os
import runpy
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage import data

import epitomic as ep
from common import middle, parser_for, read, row, table, timed

FLOOR = 1e-4
SAMPLED_EVERY = 3  # rows and columns of patches that the peer matches; its time is linear in them
SMALL = [
    "set12/images/07.png",
    "set12/images/12.png",
    "bsd68/images/test016.png",
    "brodatz/images/D112.gif",
    "isbi2012/images/09.png",
    "timelapse/scratch_assay/images/006.png",
]


def small_images(folder):
    if folder is None:
        return {name: middle(getattr(data, name)(), 256) / 255 for name in ("coins", "moon")}
    return {
        Path(name).parts[0] + " " + Path(name).stem: middle(read(folder / name), 256)
        for name in SMALL
    }


def large_images(folder):
    def mosaic(images):
        return np.block([images[:2], images[2:]])

    if folder is None:
        return {"samples": mosaic([data.moon(), data.gravel(), data.brick(), data.camera()]) / 255}
    sections = [read(folder / f"isbi2012/images/{number}.png") for number in (10, 12, 14, 16)]
    photos = [read(folder / f"set12/images/{number}.png") for number in (10, 12)]
    textures = [middle(read(folder / f"brodatz/images/D{number}.gif"), 512) for number in (68, 92)]
    return {
        "isbi2012 mosaic": mosaic(sections),
        "set12 and brodatz mosaic": mosaic(photos + textures),
        "photograph": read(folder / "formats/exif_upright_1.jpg")[-1024:, -1024:],
    }


def comparable(epitome):
    """Return an epitome with a flat prior and the peer's floor."""
    return epitome.replace(variance=np.maximum(epitome.variance, FLOOR), prior=1)


def arrays(epitome):
    return epitome.mean[..., None], epitome.variance[..., None]


def learn(peer, folder):
    """256×256 grey, an 80×80 epitome and 8×8 patches."""
    table("Image", "30 iterations", "learn", "Sooner", "Nats a patch above them")
    for name, image in small_images(folder).items():
        patches = peer.windows(image[..., None], 8, torus=False)

        def thirty(patches=patches, image=image):
            model = peer.initial(image[..., None], 80)
            for _ in range(30):
                model = peer.em_step(patches, *model, 8)
            return model

        slow, theirs = timed(thirty)
        fast, ours = timed(lambda image=image: ep.learn(image, shape=80), 3)
        fits = [
            peer.log_likelihood(patches, *m, 8).mean() for m in (arrays(comparable(ours)), theirs)
        ]
        row(
            name,
            f"{slow:.0f} s",
            f"{fast:.2f} s",
            f"{slow / fast:.0f}×",
            f"{fits[0] - fits[1]:+.2f}",
        )


def exact(peer, folder):
    """The first iteration, whose posteriors are dense, with all of learn's set-up."""
    photo = read(folder / "set5/images/baby.bmp", "RGB") if folder else data.chelsea() / 255
    table("One iteration, 256×256 into 80×80", "Peer", "Ours", "Faster")
    for name, image, patch in [
        ("grey, 8×8", middle(photo, 256).mean(2, keepdims=True), 8),
        ("RGB, 8×8", middle(photo, 256), 8),
        ("RGB, 24×24", middle(photo, 256), 24),
    ]:
        step = (peer.windows(image, patch, torus=False), *peer.initial(image, 80), patch)
        slow, _ = timed(lambda step=step: peer.em_step(*step), 3 if patch == 8 else 1)
        options = {"shape": 80, "patch_size": patch, "n_iter": 1, "channel_axis": -1}
        fast, _ = timed(lambda i=image, o=options: ep.learn(i, method="exact", **o), 5)
        row(name, f"{slow:.2f} s", f"{fast:.2f} s", f"{slow / fast:.1f}×")


def match(peer, folder):
    """1024×1024 to 128×128, with the preparation of the epitome."""
    table("Image", "E-step", "match", "Faster", "Nats lost a patch")
    for name, image in large_images(folder).items():
        epitome = comparable(ep.learn(image, shape=128))
        some = (slice(None, None, SAMPLED_EVERY),) * 2
        patches = sliding_window_view(image, (8, 8))[some].reshape(-1, 64)
        slow, full = timed(lambda p=patches, e=epitome: peer.log_likelihood(p, *arrays(e), 8))
        fast, found = timed(lambda i=image, e=epitome: ep.match(i, e.replace()), 3)
        slow *= found.log_likelihood.size / len(patches)
        loss = full.mean() - found.log_likelihood[some].mean()
        row(name, f"{slow:.0f} s", f"{fast:.2f} s", f"{slow / fast:.0f}×", f"{loss:.2f}")


def scaling(peer, folder):
    """Time, with the preparation of the epitome, and memory beyond the input and output."""
    image = next(iter(large_images(folder).values())).astype(np.float32)
    table(
        "Image", "Epitome", "learn", "match, per pixel", "reconstruct, per pixel", "Working memory"
    )
    for side, shapes in [(256, [128]), (1024, [64, 128, 256]), (4096, [128])]:
        tiled = middle(np.tile(image, (4, 4)), side).copy()
        for shape in shapes:
            learning, epitome = timed(lambda t=tiled, s=shape: ep.learn(t, shape=s))
            times = [
                timed(lambda f=f, t=tiled, e=epitome: f(t, e.replace()))[0]
                for f in (ep.match, ep.reconstruct)
            ]
            tracemalloc.start()
            output = ep.reconstruct(tiled, epitome).nbytes
            memory = tracemalloc.get_traced_memory()[1] - output
            tracemalloc.stop()
            each = [f"{time / tiled.size * 1e6:.2f} µs" for time in times]
            row(f"{side}²", f"{shape}²", f"{learning:.1f} s", *each, f"{memory / 1e6:.0f} MB")


def startup(peer, folder):
    """Whole processes, first with no compiled kernels."""
    work = (
        "import epitomic as e, numpy; x = numpy.eye(16); e.reconstruct(x, e.learn(x, method={!r}))"
    )
    table("Process", "First run", "Later runs")
    with tempfile.TemporaryDirectory() as cache:
        for name, arguments in [
            ("epitomic --help", ["-m", "epitomic", "--help"]),
            ("learn and reconstruct 16×16", ["-c", work.format("fast")]),
            ("the same by the exact method, next", ["-c", work.format("exact")]),
        ]:
            options = {"env": {**os.environ, "NUMBA_CACHE_DIR": cache}, "capture_output": True}

            def run(command=(sys.executable, *arguments), options=options):
                subprocess.run(command, check=True, **options)

            row(name, f"{timed(run)[0]:.1f} s", f"{timed(run, 3)[0]:.1f} s")


if __name__ == "__main__":
    items = {item.__name__: item for item in (learn, exact, match, scaling, startup)}
    parser = parser_for(items, __doc__)
    default = Path(__file__).with_name("baseline.py")
    parser.add_argument("--peer", default=default, help="a file with baseline.py's functions")
    arguments = parser.parse_args()
    for method in ("fast", "exact"):
        ep.reconstruct(np.eye(16), ep.learn(np.eye(16), method=method))
    for item in arguments.items:
        items[item](SimpleNamespace(**runpy.run_path(str(arguments.peer))), arguments.data)
