"""Road centre lines from thick, noisy rasters: one-pixel lines, and their graph."""
