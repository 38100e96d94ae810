"""The GPU's kernels beside baseline.py's method in PyTorch, on the same card, and beside the CPU.

Our times run from NumPy to NumPy. The peer's patches are on the card before its clock starts, and
its results stay there; it uses float32 products and the best of three batch sizes.
"""

import numpy as np
import torch
from skimage import data

import baseline
import epitomic as ep
from common import middle, row, table, timed
from speed import comparable, large_images

BATCHES = (4096, 16384, 65536)


def on_card(array):
    return torch.tensor(np.asarray(array), dtype=torch.float32, device="cuda")


def peer(image, mean, variance, patch, *, m_step):
    """Return the time of the products and the softmax, without the small steps around them."""
    patches = on_card(baseline.windows(image, patch, torus=False))
    terms = torch.cat([patches, patches**2, torch.ones_like(patches[:, :1])], 1)
    terms, rows = (
        torch.nn.functional.pad(each, (0, -each.shape[1] % 8))  # aligned products are faster
        for each in (terms, on_card(baseline.coefficients(mean, variance, patch)))
    )

    def run(size):
        if m_step:
            result = sum(torch.softmax(batch @ rows.T, 1).T @ batch for batch in terms.split(size))
        else:
            result = torch.cat([torch.logsumexp(batch @ rows.T, 1) for batch in terms.split(size)])
        torch.cuda.synchronize()
        return result

    return min(
        (timed(lambda size=size: run(size), 4) for size in BATCHES), key=lambda each: each[0]
    )


def times(slow, gpu, cpu):
    return (
        *(f"{1000 * time:.1f} ms" for time in (slow, gpu)),
        f"{slow / gpu:.1f}×",
        f"{1000 * cpu:.0f} ms",
    )


def exact():
    table("One exact iteration into 80×80", "PyTorch", "cuda", "Faster", "cpu")
    photo = middle(data.chelsea() / 255, 256)
    grey = photo.mean(2, keepdims=True)
    for name, image, patch in [
        ("256² grey, 8×8", grey, 8),
        ("1024² grey, 8×8", np.tile(grey, (4, 4, 1)), 8),
        ("256² RGB, 8×8", photo, 8),
        ("256² RGB, 24×24", photo, 24),
    ]:
        slow, _ = peer(image, *baseline.initial(image, 80), patch, m_step=True)
        options = {"shape": 80, "patch_size": patch, "method": "exact", "channel_axis": -1}

        def each(device, count, image=image, options=options):
            one, more = (
                timed(lambda n=n: ep.learn(image, n_iter=n, device=device, **options), 3)[0]
                for n in (1, 1 + count)
            )
            return (more - one) / count

        row(name, *times(slow, each("cuda", 10), each("cpu", 2)))


def match(image):
    table("Matching 1024² to 128²", "PyTorch", "cuda", "Faster", "cpu", "Nats lost a patch")
    epitome = comparable(ep.learn(image, shape=128, device="cuda"))
    arrays = (each[..., None] for each in (image, epitome.mean, epitome.variance))
    slow, full = peer(*arrays, 8, m_step=False)
    for name, method, model in [
        ("search", "fast", lambda: epitome),
        ("search, preparing the epitome", "fast", epitome.replace),
        ("exact", "exact", lambda: epitome),
    ]:
        (gpu, found), (cpu, _) = (
            timed(lambda d=device, m=method, e=model: ep.match(image, e(), method=m, device=d), 4)
            for device in ("cuda", "cpu")
        )
        row(name, *times(slow, gpu, cpu), f"{full.mean().item() - found.log_likelihood.mean():.2f}")


def whole_tasks(image):
    table("By default", "cuda", "cpu")
    photo = data.astronaut()
    epitome = ep.learn(image, n_iter=4)
    for name, task in [
        ("learn, 256² grey", lambda **on: ep.learn(middle(image, 256), **on)),
        ("learn, 512² RGB", lambda **on: ep.learn(photo, channel_axis=-1, **on)),
        ("reconstruct, 1024² grey", lambda **on: ep.reconstruct(image, epitome, **on)),
    ]:
        row(
            name,
            *(f"{timed(lambda t=task, d=d: t(device=d), 2)[0]:.2f} s" for d in ("cuda", "cpu")),
        )


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    mosaic = large_images(None)["samples"]
    exact()
    match(mosaic)
    whole_tasks(mosaic)
