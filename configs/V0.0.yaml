description: "First trial: roads open to cars in Berlin, 10 m buffer"
tiles: {strategy: all, area: [13.08, 52.33, 13.77, 52.68]}
matching: {rule: any, roads: car, max_distance_m: 10, trim: 0.05}
photos: {panoramas: true, exclude_highways: []}
# The original gives no size. Without this limit, step 5 would download millions of photos.
selection: {per_class: 100, other_classes: true}
annotate: none
