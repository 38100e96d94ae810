"""Segmenting images by tagging their epitome."""
