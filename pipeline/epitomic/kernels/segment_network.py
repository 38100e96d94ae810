"""Adam for a network whose hidden layer is one vector. Its last unit is always 1: the bias."""

from math import exp, sqrt
from typing import NamedTuple

from epitomic.kernels.arrays import LANES, Array
from epitomic.kernels.jit import kernel, step
from epitomic.kernels.simd import at, fma, load, maximum, minimum, put, splat, store, total

_RATE = 0.04
_DECAY = 1e-3


class Lesson(NamedTuple):
    inputs: Array  # (point, input), the last input being 1
    classes: Array
    noise: Array  # (row, input): rows are added to the inputs in turn
    draws: Array  # (step, point of its batch)
    is_bias: Array  # 1 in the last lane


class Pupil(NamedTuple):
    """`weights` has a vector for each input and then for each class; the next three are alike."""

    weights: Array
    slopes: Array
    momentum: Array
    energy: Array
    values: Array  # of the inputs in hand
    odds: Array  # for each class


@step
def _add_slopes(lesson: Lesson, pupil: Pupil, point: int, row: int) -> None:
    weights, slopes, count = pupil.weights, pupil.slopes, len(pupil.values)
    hidden, is_bias = splat(0.0), load(lesson.is_bias, 0)
    for i in range(count):
        value = at(lesson.inputs, point * count + i) + at(lesson.noise, row * count + i)
        put(pupil.values, i, value)
        hidden = fma(splat(value), load(weights, i * LANES), hidden)
    hidden = maximum(hidden, splat(0.0)) * (splat(1.0) - is_bias)
    active, hidden = minimum(hidden * splat(1e12), splat(1.0)), hidden + is_bias
    peak, mass, blame = -1e30, 0.0, splat(0.0)
    for k in range(len(pupil.odds)):
        put(pupil.odds, k, total(hidden * load(weights, (count + k) * LANES)))
        peak = max(peak, at(pupil.odds, k))
    for k in range(len(pupil.odds)):
        put(pupil.odds, k, exp(max(at(pupil.odds, k) - peak, -20.0)))
        mass += at(pupil.odds, k)
    for k in range(len(pupil.odds)):
        place = (count + k) * LANES
        error = splat(at(pupil.odds, k) / mass - (k == at(lesson.classes, point)))
        blame = fma(error, load(weights, place), blame)
        store(slopes, place, fma(error, hidden, load(slopes, place)))
    blame = blame * active
    for i in range(count):
        store(slopes, i * LANES, fma(splat(at(pupil.values, i)), blame, load(slopes, i * LANES)))


@kernel
def descend(lesson: Lesson, pupil: Pupil) -> None:
    """Lower the cross-entropy, at a rate that falls to nothing."""
    steps, batch = lesson.draws.shape
    for done in range(1, steps + 1):
        for number in range((done - 1) * batch, done * batch):
            _add_slopes(lesson, pupil, at(lesson.draws, number), number % len(lesson.noise))
        rate = _RATE * (1 - done / (steps + 1)) * sqrt(1 - 0.99**done) / (1 - 0.9**done)
        for i in range((len(pupil.values) + len(pupil.odds)) * LANES):
            slope = at(pupil.slopes, i) / batch + _DECAY * at(pupil.weights, i)
            momentum = 0.9 * at(pupil.momentum, i) + 0.1 * slope
            energy = 0.99 * at(pupil.energy, i) + 0.01 * slope * slope
            put(pupil.weights, i, at(pupil.weights, i) - rate * momentum / (sqrt(energy) + 1e-7))
            put(pupil.momentum, i, momentum)
            put(pupil.energy, i, energy)
            put(pupil.slopes, i, 0.0)
