"""Compiled kernels. They see only sufficient statistics and natural parameters."""
