"""Adding up the rows of a table that the codes in each cell of a box point to."""

from epitomic.kernels.arrays import LANES, Array, Triple
from epitomic.kernels.jit import kernel
from epitomic.kernels.simd import at, load, splat, store


@kernel
def pool(
    codes: Array, lines: tuple[Array, Array, Array], cells: Triple, table: Array, sums: Array
) -> None:
    """Fill (box, cell, column) `sums` from a (code, column) table whose rows are pairs of vectors.

    A box's points are the sums of its (box, point) `lines` along z, y and x.
    """
    zs, ys, xs = lines
    deep, high, wide = zs.shape[1] // cells[0], ys.shape[1] // cells[1], xs.shape[1] // cells[2]
    columns = sums.shape[2]
    for box in range(len(sums)):
        for cell in range(sums.shape[1]):
            front, top = cell // (cells[1] * cells[2]) * deep, cell // cells[2] % cells[1] * high
            left = box * xs.shape[1] + cell % cells[2] * wide
            for column in range(0, columns, 2 * LANES):
                first = second = splat(0.0)
                for z in range(front, front + deep):
                    for y in range(top, top + high):
                        line = zs[box, z] + ys[box, y]
                        for x in range(left, left + wide):
                            row = at(codes, line + at(xs, x)) * columns + column
                            first = first + load(table, row)
                            second = second + load(table, row + LANES)
                start = (box * sums.shape[1] + cell) * columns + column
                store(sums, start, first)
                store(sums, start + LANES, second)
