"""Reading images and collections, and writing results."""
