"""The roads of a version: a dated snapshot of an extract or an osmosis database, stored once for all versions."""
