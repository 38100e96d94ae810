"""Learn epitomes of images and put them to work."""
