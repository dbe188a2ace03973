description: 20,000 random photos to search with the model, without OSM tags
# Most tiles have under 500 photos. Preferring tiles with many roads avoids wasting requests on them.
tiles: {strategy: random, count: 5000, min_images: 500, favour_roads: 2}
matching: null
selection: {total: 20000, max_per_sequence: 10, max_per_tile: 5}
annotate: finds
learn_from: [V0.12]
