description: "Trial: 1 m buffer, daytime photos outside winter"
extends: V0.1
matching: {max_distance_m: 1, trim: 0.1}
photos: {months: [3, 4, 5, 6, 7, 8, 9, 10, 11], hours: [8, 18]}
selection: {other_classes: false}
