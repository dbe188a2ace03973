description: "Candidates for 13 rare classes, from tiles that V0.5 did not use"
tiles: {strategy: per_class, count: 600, quantile: 0.5, avoid: [V0.5]}
selection:
  classes:
    - asphalt/intermediate
    - asphalt/bad
    - paving_stones/excellent
    - paving_stones/intermediate
    - paving_stones/bad
    - sett/good
    - concrete
    - unpaved
  per_class: 3000
  max_per_sequence: 5
  max_per_tile: 5
  caps: per_class
  prefer_up_to: 500
chunks:
  c1: {classes: {asphalt/intermediate: 2500, asphalt/bad: 2500}}
  c2: {classes: {paving_stones/excellent: 2500, paving_stones/intermediate: 2500, paving_stones/bad: 2500}}
  c3: {classes: {concrete/excellent: all, concrete/bad: all}}
  c4: {classes: {sett/good: all}}
  c5: {classes: {unpaved/very_bad: all}}
annotate: finds
learn_from: [V0.12]
