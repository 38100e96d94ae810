"""A network with one small hidden layer, trained for every held-out fold at once."""

from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array

HIDDEN = 24
_STEPS = 80
_BATCH = 96
_RATE = 0.04
_DECAY = 1e-3
_NOISE = 0.45  # in spreads of each input: the pixels of a stroke are too alike to learn from bare
_DOUBT = 0.03  # added to each probability, so that no network can overrule the epitomes
_COLUMNS = 128  # products this small stay in the cache, and on one of BLAS's threads


def softmax(scores: Array, axis: int) -> Array:
    odds = scores - scores.max(axis, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis, keepdims=True)
    return np.asarray(odds)


@dataclass(frozen=True)
class Network:
    """Each layer has its bias in its last column. Leading axes are separate networks."""

    first: Array  # (hidden, input + 1)
    second: Array  # (class, hidden + 1)

    def scores(self, inputs: Array) -> Array:
        """Return (..., class, point) log-probabilities for (..., input, point) values."""
        hidden = self.first[..., :-1] @ inputs
        hidden += self.first[..., -1:]
        logits = self.second[..., :-1] @ np.maximum(hidden, 0, out=hidden) + self.second[..., -1:]
        return np.asarray(np.log(softmax(logits, -2) + _DOUBT))

    def map(self, maps: Array) -> Array:
        """Return the scores of (input, z, y, x) maps."""
        inputs = maps.reshape(len(maps), -1)
        scores = np.empty((len(self.second), inputs.shape[1]), np.float32)
        whole = inputs.shape[1] // _COLUMNS * _COLUMNS
        for start in range(0, whole, _COLUMNS**2):
            part = slice(start, min(whole, start + _COLUMNS**2))
            batches = inputs[:, part].reshape(len(maps), -1, _COLUMNS).swapaxes(0, 1)
            scores[:, part] = self.scores(batches).swapaxes(0, 1).reshape(len(scores), -1)
        scores[:, whole:] = self.scores(inputs[:, whole:])
        return scores.reshape(-1, *maps.shape[1:])


def train(
    inputs: Array, classes: Array, weights: Array, typical: Array, rng: np.random.Generator
) -> Network:
    """Return a network for each row of (network, point) weights, by Adam.

    `typical` inputs, from all over the image, give each input's spread.
    """
    centre, spread = typical.mean(0), typical.std(0) + 1e-3
    inputs = np.column_stack([(inputs - centre) / spread, np.ones(len(inputs), np.float32)])
    targets = np.eye(classes.max() + 1, dtype=np.float32)[classes]
    draws = np.stack([rng.choice(len(row), (_STEPS, _BATCH), p=row) for row in weights], axis=1)
    noise = rng.standard_normal((_STEPS * 8 + _BATCH, inputs.shape[1]), np.float32) * _NOISE
    noise[:, -1] = 0
    start = rng.standard_normal((HIDDEN + 1, inputs.shape[1]), np.float32) / len(centre) ** 0.5
    first = np.stack([start] * len(weights))
    second = np.zeros((len(weights), targets.shape[1], HIDDEN + 1), np.float32)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in (first, second)]
    for step, drawn in enumerate(draws, 1):
        batch = inputs.take(drawn, axis=0) + noise[step * 8 :][:_BATCH]
        slopes = _slopes(first, second, batch, targets.take(drawn, axis=0).swapaxes(1, 2))
        for layer, slope, moment in zip((first, second), slopes, moments, strict=True):
            _descend(layer, slope + _DECAY * layer, moment, step)
    first = first[:, :HIDDEN]
    first[..., :-1] /= spread
    first[..., -1] -= first[..., :-1] @ centre
    return Network(first, second)


def _slopes(first: Array, second: Array, batch: Array, targets: Array) -> tuple[Array, Array]:
    hidden = np.maximum(first @ batch.swapaxes(1, 2), 0)
    hidden[:, -1] = 1
    errors = (softmax(second @ hidden, 1) - targets) / _BATCH
    return (second.swapaxes(1, 2) @ errors * (hidden > 0)) @ batch, errors @ hidden.swapaxes(1, 2)


def _descend(layer: Array, slope: Array, moments: Array, step: int) -> None:
    moments[0] += 0.1 * (slope - moments[0])
    moments[1] += 0.01 * (slope * slope - moments[1])
    rate = _RATE * (1 - step / (_STEPS + 1)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
    layer -= rate * moments[0] / (np.sqrt(moments[1]) + 1e-7)
