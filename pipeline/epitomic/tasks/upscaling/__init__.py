"""Predicting sharper pixels."""
