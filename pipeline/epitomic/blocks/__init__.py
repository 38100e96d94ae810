"""The one executor, which runs a task over arrays of any size."""
