description: "Trial: the nearest road within 2 m, any year"
extends: V0.2
matching: {rule: nearest, max_distance_m: 2}
photos: {from: null}
selection: {max_per_sequence: 5}
