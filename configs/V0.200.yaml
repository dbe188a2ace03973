description: 20,000 random photos without OSM tags, to search by the model alone
# Most tiles have under 500 photos, so a uniform draw (favour_roads: 0) would waste most of its requests.
tiles: {strategy: random, count: 5000, min_images: 500, favour_roads: 2}
matching: null
selection: {total: 20000, max_per_sequence: 10, max_per_tile: 5}
annotate: finds
learn_from: [V0.12]
