"""Surface and quality for each OSM way, from a few of its photos."""
