"""The Search widget."""
