"""The stages of `map-roads` that the pipeline does not already have."""
