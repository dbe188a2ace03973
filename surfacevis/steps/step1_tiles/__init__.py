"""Step 1: choose tiles. They are ranked from OSM alone, and imagery is asked for only until there are enough."""
