"""Splitting images and videos into front, back and alpha."""
