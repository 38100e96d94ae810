"""Closing gaps for filters that cannot skip them."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from epitomic.kernels.arrays import Array


def filled_from_nearest(values: Array, missing: Array | None = None) -> Array:
    """Give each missing pixel the nearest other's values, or zeros if there is no other.

    The last axis of `values` is channels. By default the pixels that are NaN are missing.
    """
    if missing is None:
        missing = np.isnan(values[..., 0])
    if not missing.any():
        return values
    if missing.all():
        return np.zeros_like(values)
    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    return np.asarray(values[tuple(nearest)])
