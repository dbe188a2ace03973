"""Roofs in aerial pictures: a mask, and outlines as polygons."""
