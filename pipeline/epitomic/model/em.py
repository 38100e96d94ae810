"""The one EM loop. A method supplies the E-step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from epitomic.kernels.arrays import Array
from epitomic.model.gaussian import Gaussian
from epitomic.model.scoring import Statistics
from epitomic.progress import report

_RECENT = 3  # iterations over which the gain is averaged


@dataclass(frozen=True)
class Estimate:
    """The epitome so far, in standard units."""

    moments: Array
    usage: Array  # the share of the patches at each position
    history: tuple[float, ...] = ()


@dataclass(frozen=True)
class Stopping:
    """When to stop: between two counts of iterations, once they gain under `gain` nats a patch."""

    least: int
    most: int
    gain: float = 0.0

    def is_due(self, history: tuple[float, ...]) -> bool:
        if len(history) < max(self.least, _RECENT + 1):
            return False
        return abs(history[-1] - history[-1 - _RECENT]) < _RECENT * self.gain


class Method(Protocol):
    def expect(self, estimate: Estimate) -> Statistics:
        """Return the E-step."""


def iterate(
    method: Method, density: Gaussian, estimate: Estimate, stopping: Stopping
) -> Iterator[Estimate]:
    """Yield the estimate after each iteration."""
    while len(estimate.history) < stopping.most and not stopping.is_due(estimate.history):
        report("Learning", len(estimate.history) / stopping.most)
        found = method.expect(estimate)
        patches = found.usage.sum()
        estimate = Estimate(
            density.floored(found.moments(estimate.moments)),
            found.usage / patches,
            (*estimate.history, float(found.log_likelihood / patches)),
        )
        yield estimate
    report("Learning", 1.0)
