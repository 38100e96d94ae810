"""An epitome as the kernels see it."""

from dataclasses import dataclass
from functools import cached_property
from math import e, log2

from epitomic.kernels.arrays import Array, Triple, flat, triple, unrolled

BITS_PER_NAT = log2(e)  # compiled code works in bits, because powers of two are cheaper


@dataclass(frozen=True)
class Table:
    """Scores a patch at a position of a torus, in nats, as

        bias[position] + sum over i in the patch of features[i] · natural[position + i].

    `natural` is (z, y, x, feature) and `bias` is (z, y, x).
    """

    natural: Array
    bias: Array
    patch: Triple

    @property
    def shape(self) -> Triple:
        return triple(self.bias.shape)

    @property
    def n_features(self) -> int:
        return int(self.natural.shape[3])

    @cached_property
    def in_bits(self) -> tuple[Array, Array]:
        """The unrolled natural parameters and the bias, flat."""
        natural = flat(unrolled(self.natural * BITS_PER_NAT, self.patch))
        return natural, flat(self.bias * BITS_PER_NAT)
