"""The street-photo model: one pass gives the type, the quality and whether the photo is usable."""
