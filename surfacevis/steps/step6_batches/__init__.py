"""Step 6: give people the photos of a chunk that they do not have yet, less those that the filter vetoes."""
