"""What is modelled at each pixel: its value, its gradient, or whether it is on an edge."""

from dataclasses import dataclass, replace

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.model.checks import count, require_choice
from epitomic.model.options import MeasurementName
from epitomic.model.source import Region, Source

_EDGE_PERCENTILE = 85


@dataclass(frozen=True)
class Measurement:
    """Gradients are central differences, ordered by axis and then by channel.

    An edge is where their length, over all channels, is above `threshold`.
    """

    name: MeasurementName = "raw"
    channels: int = 1  # of the images; unused if they are raw
    threshold: float = 0.0

    def __post_init__(self) -> None:
        require_choice("measurement", self.name, MeasurementName)
        count("channels", self.channels, 1)
        object.__setattr__(self, "threshold", float(self.threshold))

    @property
    def halo(self) -> int:
        return int(self.name != "raw")

    def measured_channels(self, channels: int, ndim: int) -> int:
        return {"raw": channels, "gradient": channels * ndim, "edges": 1}[self.name]

    def of(self, values: Array, ndim: int) -> Array:
        """Measure (..., z, y, x, channel) values. Pixels beside a missing one go missing."""
        if self.name == "raw":
            return values
        gradient = _gradient(values, ndim)
        if self.name == "gradient":
            return gradient
        return np.asarray(np.heaviside(_length(gradient) - self.threshold, 0))

    def fit(self, tiles: Array, ndim: int) -> "Measurement":
        """Return a copy whose threshold finds the strongest edges in a sample of tiles."""
        lengths = _length(_gradient(tiles, ndim))
        lengths = np.append(lengths[~np.isnan(lengths)], 0)
        # A little above a length that occurs, so that rounding cannot decide.
        return replace(self, threshold=np.percentile(lengths, _EDGE_PERCENTILE) * (1 + 1e-5))


@dataclass(frozen=True)
class MeasuredSource(Source):
    """A source that reads as its measurement."""

    measurement: Measurement = Measurement()

    @property
    def channels(self) -> int:
        return self.measurement.measured_channels(super().channels, len(self.space))

    def read(self, region: Region) -> Array:
        frame, space = region[: len(self.frames)], region[len(self.frames) :]
        wider = tuple(slice(max(0, part.start - 1), part.stop + 1) for part in space)
        crop = tuple(
            slice(part.start - wide.start, part.stop - wide.start)
            for part, wide in zip(space, wider, strict=True)
        )
        values = self.measurement.of(super().read(frame + wider), len(space))
        return values[((slice(None),) * 3 + crop)[-3:]]


def measured(source: Source, measurement: Measurement) -> Source:
    if measurement.name == "raw":
        return source
    return MeasuredSource(source.array, source.axes, source.mask, source.marks, measurement)


def _gradient(values: Array, ndim: int) -> Array:
    slopes = [
        np.gradient(values, axis=axis) if values.shape[axis] > 1 else 0 * values
        for axis in range(-1 - ndim, -1)
    ]
    gradient = np.concatenate(slopes, axis=-1)
    gradient[np.isnan(gradient).any(-1) | np.isnan(values[..., 0])] = np.nan
    return gradient


def _length(gradient: Array) -> Array:
    return np.asarray(np.linalg.norm(gradient, axis=-1, keepdims=True))
