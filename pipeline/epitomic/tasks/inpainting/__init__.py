"""Filling in missing pixels."""
