"""Carrying paint from an epitome to its images."""
