"""Finding images by their parts."""
