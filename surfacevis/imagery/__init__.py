"""Street photos: the sources that have them, and the stores that keep them."""
