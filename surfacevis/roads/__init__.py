"""Roads: one table from any OSM source, and the two engines that find the road nearest to a photo."""
