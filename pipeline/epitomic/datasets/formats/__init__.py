"""One reader per file format. Each has a `describe` that returns the image as it is stored."""

PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".gif", ".bmp", ".pgm"})
TIFF_SUFFIXES = frozenset({".tif", ".tiff", ".btf"})
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg"})
SUFFIXES = PICTURE_SUFFIXES | TIFF_SUFFIXES | VIDEO_SUFFIXES
