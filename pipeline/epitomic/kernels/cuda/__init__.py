"""The kernels for NVIDIA GPUs, in numba-cuda. They use nothing that its simulator lacks."""
