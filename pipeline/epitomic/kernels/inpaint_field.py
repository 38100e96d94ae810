"""The steps of conjugate gradients on the unknown pixels of a Gaussian field."""

from epitomic.kernels.arrays import LANES, Array
from epitomic.kernels.jit import kernel
from epitomic.kernels.simd import at, fma, load, put, splat, store

SIDE = 4 * LANES  # of every matrix; those of smaller patches are padded with zeros


@kernel
def add_products(
    matrices: Array,
    chosen: Array,
    starts: Array,
    offsets: Array,
    vector: Array,
    sums: Array,
    product: Array,
) -> None:
    """Multiply each patch of `vector` with its chosen symmetric matrix, and add it onto `sums`."""
    for patch in range(len(starts)):
        start, first = at(starts, patch), at(chosen, patch) * SIDE * SIDE
        a = b = c = d = splat(0.0)
        for i in range(len(offsets)):
            value, row = at(vector, start + at(offsets, i)), first + i * SIDE
            if value != 0:  # as known pixels are
                a = fma(splat(value), load(matrices, row), a)
                b = fma(splat(value), load(matrices, row + LANES), b)
                c = fma(splat(value), load(matrices, row + 2 * LANES), c)
                d = fma(splat(value), load(matrices, row + 3 * LANES), d)
        store(product, 0, a)
        store(product, LANES, b)
        store(product, 2 * LANES, c)
        store(product, 3 * LANES, d)
        for i in range(len(offsets)):
            index = start + at(offsets, i)
            put(sums, index, at(sums, index) + at(product, i))


@kernel
def add_averages(base: Array, neighbours: Array, values: Array, out: Array) -> None:
    """Set `out` to `base` plus the average of the `values` at each row of `neighbours`."""
    count, sides = neighbours.shape
    for pixel in range(count):
        total = 0.0
        for side in range(sides):
            total += at(values, at(neighbours, pixel * sides + side))
        put(out, pixel, at(base, pixel) + total / sides)
