"""Segmentation by tagging epitomes."""
