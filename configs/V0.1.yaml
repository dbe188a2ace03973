description: "Trial: 1,000 random tiles, 5 m buffer, photos since June 2021"
tiles: {strategy: random, count: 1000, min_images: 501, min_tagged_roads: 50}
matching: {rule: any, max_distance_m: 5, trim: 0}
photos: {from: 2021-06-01}
selection: {per_class: 100, max_per_sequence: 10, other_classes: true}
annotate: none
