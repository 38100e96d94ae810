"""What an epitome does to images: one file per task."""
