"""The kernels for NVIDIA GPUs, in numba-cuda. They run on its simulator too."""
