"""The road survey: from photos to evidence, segments, ways and files."""
