"""Step 3: give each photo the tags of its nearest road, in units of neighbouring tiles."""
