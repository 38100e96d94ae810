"""Linear maps that differ from pixel to pixel. A window is a start plus each of some offsets."""

from epitomic.kernels.arrays import LANES, Array
from epitomic.kernels.jit import kernel
from epitomic.kernels.simd import at, fma, load, put, splat, store

UNROLLED = 4  # a map has a multiple of this many rows, and whole vectors of columns


@kernel
def add_mapped(
    values: Array,
    starts: Array,
    offsets: Array,
    matrices: Array,
    width: int,
    votes: tuple[Array, Array, Array],
    sums: Array,
) -> None:
    """For each (pixel, map, share), add that share of the mapped window to the pixel's row."""
    pixels, maps, shares = votes
    for vote in range(len(pixels)):
        pixel = at(pixels, vote)
        start, matrix = at(starts, pixel), at(maps, vote) * len(offsets) * width
        for column in range(0, width, LANES):
            a = b = c = d = splat(0.0)
            for i in range(0, len(offsets), UNROLLED):
                row = matrix + i * width + column
                p, q = at(values, start + at(offsets, i)), at(values, start + at(offsets, i + 1))
                r = at(values, start + at(offsets, i + 2))
                s = at(values, start + at(offsets, i + 3))
                a = fma(splat(p), load(matrices, row), a)
                b = fma(splat(q), load(matrices, row + width), b)
                c = fma(splat(r), load(matrices, row + 2 * width), c)
                d = fma(splat(s), load(matrices, row + 3 * width), d)
            index = pixel * width + column
            store(sums, index, fma(splat(at(shares, vote)), a + b + c + d, load(sums, index)))


@kernel
def add_windows(rows: Array, taper: Array, starts: Array, offsets: Array, sums: Array) -> None:
    """Add the start of each row, times the taper, onto its window."""
    for pixel in range(len(starts)):
        for i in range(len(offsets)):
            index, value = at(starts, pixel) + at(offsets, i), at(rows, pixel * rows.shape[1] + i)
            put(sums, index, at(sums, index) + at(taper, i) * value)
