"""Matching a sequence of photos as a route through the road network (`matching.rule: track`)."""
