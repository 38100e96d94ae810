"""Tracking and optical flow."""
