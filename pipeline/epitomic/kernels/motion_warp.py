"""Linear interpolation of all channels at once, several times faster than SciPy's of one."""

from epitomic.kernels.arrays import Array
from epitomic.kernels.jit import kernel, step


@step
def _bracket(place: float, size: int) -> tuple[int, int, float]:
    """Return the pixels on both sides of a place, and the second's share."""
    place = min(place, size - 1.0) if place > 0 else 0.0
    low = int(place)
    return low, low + int(place > low), place - low


@step
def _in_plane(
    frame: Array, z: int, y: tuple[int, int, float], x: tuple[int, int, float], channel: int
) -> float:
    upper = frame[z, y[0], x[0], channel] * (1 - x[2]) + frame[z, y[0], x[1], channel] * x[2]
    lower = frame[z, y[1], x[0], channel] * (1 - x[2]) + frame[z, y[1], x[1], channel] * x[2]
    return float(upper * (1 - y[2]) + lower * y[2])


@kernel
def sample_into(frame: Array, points: Array, nearest: bool, outside: float, result: Array) -> None:
    """Interpolate a (z, y, x, channel) frame at (point, 3) places."""
    depth, height, width, channels = frame.shape
    for i in range(len(points)):
        to = points[i, 0], points[i, 1], points[i, 2]
        z, y, x = _bracket(to[0], depth), _bracket(to[1], height), _bracket(to[2], width)
        inside = -0.5 <= to[0] <= depth - 0.5 and -0.5 <= to[1] <= height - 0.5
        inside = nearest or (inside and -0.5 <= to[2] <= width - 0.5)
        for channel in range(channels):
            value = _in_plane(frame, z[0], y, x, channel)
            if z[2] > 0:
                value += (_in_plane(frame, z[1], y, x, channel) - value) * z[2]
            result[i, channel] = value if inside else outside
