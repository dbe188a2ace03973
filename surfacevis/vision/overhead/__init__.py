"""Paved or unpaved, from aerial imagery and the line of one OSM way."""
