"""Checks on the sizes and choices that users pass."""

from math import prod
from numbers import Integral
from typing import Any, get_args

import numpy as np

from epitomic.errors import InputError
from epitomic.model.axes import Shape

MOST_VALUES = 2**23  # in an unrolled epitome; learning one that large takes about 3 GB
MOST_PATCH_VALUES = 2**20


def sizes(name: str, value: Any, ndim: int) -> Shape:
    """Return one positive whole number for each spatial axis."""
    given = (value,) * ndim if np.ndim(value) == 0 else tuple(value)
    if len(given) != ndim or not all(
        isinstance(size, Integral) and int(size) >= 1 for size in given
    ):
        raise InputError(
            f"{name} must be a positive whole number, or {ndim} of them, not {value!r}."
        )
    return tuple(int(size) for size in given)


def count(name: str, value: Any, least: int) -> int:
    """Return a whole number that is at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def require_choice(name: str, value: Any, choices: Any) -> None:
    """Refuse a value that a Literal type does not list."""
    if value not in get_args(choices):
        listed = " or ".join(map(repr, get_args(choices)))
        raise InputError(f"{name} must be {listed}, not {value!r}.")


def require_practical(shape: Shape, patch: Shape, channels: int) -> None:
    """Refuse an epitome that cannot hold a patch, or that memory cannot hold."""
    if any(size < side for size, side in zip(shape, patch, strict=True)):
        raise InputError(
            f"An epitome of size {shape} is smaller than a patch, {patch}; enlarge it."
        )
    values = channels * prod(size + side - 1 for size, side in zip(shape, patch, strict=True))
    if values > MOST_VALUES or channels * prod(patch) > MOST_PATCH_VALUES:
        raise InputError(
            f"An epitome of size {shape} with patches of {patch} and {channels} channel(s) is too "
            f"large for memory; keep it under {MOST_VALUES:,} values, and a patch under "
            f"{MOST_PATCH_VALUES:,}."
        )
