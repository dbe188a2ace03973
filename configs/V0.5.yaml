description: "The main pool: 300 tiles per class, labelled in eight chunks"
tiles: {strategy: per_class, count: 300, quantile: 0.5}
matching: {max_distance_m: 2, trim: 0.1}
selection: {per_class: 2000, max_per_sequence: 10, max_per_tile: 5, caps: global, prefer_up_to: 500}
chunks:
  c0: {per_class: 10, inter_rater: true}
  c1:
    per_class: 300
    filter: {learn_from: [V0.4]}
  c2:
    classes: {asphalt/intermediate: all, asphalt/bad: all}
    filter: &everything_so_far {learn_from: [V0.4, earlier]}
  c3:
    classes: {paving_stones/bad: all, paving_stones/excellent: 800, paving_stones/intermediate: 800}
    filter: *everything_so_far
  c4:
    classes: {paving_stones/excellent: all, paving_stones/intermediate: all}
    filter: *everything_so_far
  c5:
    classes: {sett/good: all, sett/bad: all}
    filter: *everything_so_far
  c6:
    classes: {concrete/excellent: all, concrete/bad: all, concrete/intermediate: 200}
  c7:
    classes: {unpaved/very_bad: 300, unpaved/bad: 50, unpaved/intermediate: 50}
    filter: *everything_so_far
