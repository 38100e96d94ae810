"""A smooth first guess for the NaN in a (z, y, x, channel) block."""

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.model.resampling import enlarged, shrunk

HALF = (2, 2, 2)


def smoothly_filled(values: Array) -> Array:
    """Return a block with each gap taken from the first coarser level that covers it, or zero."""
    missing = np.isnan(values)
    if missing.all() or not missing.any():
        return np.nan_to_num(values)
    coarser = smoothly_filled(shrunk(values, HALF))
    return np.where(missing, enlarged(coarser, HALF, values.shape), values)
