"""The most probable values of missing pixels, when every patch over them is Gaussian.

Each patch has two Gaussians: that of its group, and that of the patches around it. Their product
is a Gaussian field, whose mode is found by conjugate gradients.
"""

from math import prod

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from epitomic.kernels.arrays import Array, Triple, flat, scratch, window_sums
from epitomic.kernels.inpaint_field import SIDE, add_products
from epitomic.model.groups import Groups, centred, patches_at, precisions_of
from epitomic.tasks.inpainting.neighbourhoods import Neighbourhoods

Expert = tuple[Array, Array]  # precision matrices, and which of them each patch has

_STEPS = 10  # of conjugate gradients, each time that the Gaussians are chosen
_TOLERANCE = 0.02
_SPREADINGS = 12  # an even number keeps the preconditioner positive
_DOUBT = 0.7  # of a guessed pixel's evidence is discounted: it is smoother than the truth
_TINY = 1e-9


class Field:
    """The patches that cover the unknown pixels of a (z, y, x) block."""

    def __init__(self, unknown: Array, patch: Triple) -> None:
        self._patch, self._unknown = patch, np.flatnonzero(unknown)
        known = 1 - window_sums(unknown.astype(np.float32), patch) / prod(patch)
        self._firsts = np.argwhere(known < 1)
        self._hidden = patches_at(unknown[None], patch, self._firsts)[0].astype(np.float32)
        self._starts = np.asarray(np.ravel_multi_index(tuple(self._firsts.T), unknown.shape))
        self._offsets = np.ravel_multi_index(tuple(np.indices(patch)), unknown.shape).ravel()
        self._around = Neighbourhoods(known, patch, self._firsts)
        self._averaging = _averaging(unknown)

    def solve(self, planes: Array, groups: Groups) -> None:
        """Move the unknown pixels of (plane, z, y, x) guesses to the mode.

        The strongest plane is solved first and twice, since it decides the groups.
        """
        local, alike = [], np.zeros(len(self._starts), int)
        for plane, shared in zip(planes, groups.shared, strict=True):
            self._relax(plane, [(precisions_of(shared[None]), alike)])
            local.append((self._around.precisions(plane, shared), self._around.cells))
        self._relax(planes[0], local[:1])
        self._relax(planes[0], [local[0], (groups.precisions[0], self._labels(planes, groups))])
        labels = self._labels(planes, groups)
        for plane, nearby, grouped in zip(planes, local, groups.precisions, strict=True):
            self._relax(plane, [nearby, (grouped, labels)])

    def _labels(self, planes: Array, groups: Groups) -> Array:
        scores = groups.scores(centred(patches_at(planes, self._patch, self._firsts)))
        evidence = np.log(np.einsum("pgii->pig", groups.precisions) + _TINY).sum(0) / 2
        return np.asarray((scores - _DOUBT * self._hidden @ evidence).argmax(1))

    def _relax(self, plane: Array, experts: list[Expert]) -> None:
        if self._patch[0] > 1:
            experts = [(_end_slices(each, self._patch), chosen) for each, chosen in experts]
        terms = [self._term(*expert) for expert in experts]
        scales = (sum(self._diagonal(plane, *expert) for expert in experts) + _TINY) ** -0.5
        change, product = np.zeros(plane.size, np.float32), scratch(SIDE)

        def gradient(values: Array) -> Array:
            sums = np.zeros(plane.size, np.float32)
            for term in terms:
                add_products(*term, self._offsets, values, sums, product)
            return sums[self._unknown]

        def response(step: Array) -> Array:
            change[self._unknown] = step
            return gradient(change)

        shape = (len(self._unknown),) * 2
        system = LinearOperator(shape, response, dtype="f4")
        rough = LinearOperator(shape, lambda r: scales * self._spread(scales * r), dtype="f4")
        step, _ = cg(system, -gradient(plane.ravel()), rtol=_TOLERANCE, maxiter=_STEPS, M=rough)
        plane.flat[self._unknown] += step

    def _term(self, matrices: Array, chosen: Array) -> tuple[Array, Array, Array]:
        order = chosen.argsort(kind="stable")  # so that a matrix stays in the cache
        spare = (0, SIDE - len(self._offsets))
        return flat(np.pad(matrices, [(0, 0), spare, spare])), chosen[order], self._starts[order]

    def _diagonal(self, plane: Array, matrices: Array, chosen: Array) -> Array:
        diagonal = np.zeros(plane.size, np.float32)
        for offset, entries in zip(self._offsets, np.einsum("kii->ik", matrices), strict=True):
            diagonal[self._starts + offset] += entries[chosen]
        return diagonal[self._unknown]

    def _spread(self, residual: Array) -> Array:
        """Roughly invert the Laplacian, which the precision of most images resembles."""
        spread = residual
        for _ in range(_SPREADINGS):
            spread = residual + self._averaging @ spread
        return spread


def _end_slices(precisions: Array, patch: Triple) -> Array:
    """Keep only how a patch's first and last slices follow from the others.

    Whole patches would count each slice's own texture once for every depth, which blurs it.
    """
    area, total = patch[1] * patch[2], np.zeros_like(precisions)
    for end in slice(area), slice(-area, None):
        rows = precisions[:, end]
        total += rows.mT @ np.linalg.solve(rows[..., end], rows)
    return total


def _averaging(unknown: Array) -> csr_array:
    """Return the matrix that averages each unknown pixel's neighbours, with known ones as zero."""
    numbers = np.where(unknown, np.cumsum(unknown).reshape(unknown.shape) - 1, -1)
    lines = [numbers.swapaxes(0, axis) for axis in range(3) if unknown.shape[axis] > 1]
    pairs = np.concatenate([np.stack([each[1:], each[:-1]]).reshape(2, -1) for each in lines], 1)
    pairs = pairs[:, pairs.min(0) >= 0]
    shares = np.full(pairs.shape[1], 0.5 / len(lines), np.float32)
    forwards = csr_array((shares, pairs), shape=(np.count_nonzero(unknown),) * 2)
    return forwards + forwards.T
