"""The Layers widget."""
