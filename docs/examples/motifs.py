"""Motifs planted in a noisy signal and in a text, recovered without labels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import epitomic as ep

rng = np.random.default_rng(0)

# A signal: a chirp and a step, 60 times each, under noise half as strong as they are.
time = np.linspace(0, 1, 24)
shapes = {"chirp": 2 * np.sin(14 * time**2), "step": np.where(time < 0.5, -2.0, 2.0)}
pieces = [shape for shape in shapes.values() for _ in range(60)]
signal = np.concatenate([np.r_[np.zeros(rng.integers(10, 40)), p] for p in rng.permutation(pieces)])
signal += rng.normal(0, 1, len(signal))

epitome = ep.learn(signal, shape=160, patch_size=24)
windows = sliding_window_view(np.r_[epitome.mean, epitome.mean[:23]], 24)
for name, shape in shapes.items():
    print(f"{name}: correlation {max(np.corrcoef(shape, window)[0, 1] for window in windows):.2f}")

# A text: three words, 80 times each with one letter in ten misspelt, among random letters.
words = ["microscope", "epitomical", "watershed"]
letters = np.arange(ord("a"), ord("z") + 1)
parts = []
for word in rng.permutation(words * 80):
    spelt = np.array([ord(letter) for letter in word])
    misspelt = np.where(rng.random(len(word)) < 0.1, rng.choice(letters, len(word)), spelt)
    parts += [rng.choice(letters, rng.integers(3, 12)), misspelt]

epitome = ep.learn(np.concatenate(parts), shape=100, patch_size=8, density="categorical")
likeliest = np.take(epitome.density.classes, epitome.mean.argmax(1)).astype(int)
sure = epitome.mean.max(1) > 0.6
print("text:", "".join(chr(code) if ok else "." for code, ok in zip(likeliest, sure, strict=True)))
