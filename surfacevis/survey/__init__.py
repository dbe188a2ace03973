"""The road survey behind `map-roads`. docs/road-map.md describes the method.

Ways are cut into *segments*. The photos that are labelled or predicted are the *evidence*, from which each segment gets
an estimate of its type and grade. The estimates are then summed up for ways, streets and districts.
"""
