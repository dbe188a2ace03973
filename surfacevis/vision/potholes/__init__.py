"""Potholes in street photos: a mask, boxes with scores, and whether there is any."""
