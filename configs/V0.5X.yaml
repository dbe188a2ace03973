description: "Candidates for rare classes: further photos from the tiles of V0.5"
top_up: V0.5
selection: {max_per_sequence: 5, max_per_tile: 5, caps: per_class}
chunks:
  c1: {classes: {asphalt/bad: 2500}}
  c2: {classes: {paving_stones/excellent: 2500, paving_stones/intermediate: 2500, paving_stones/bad: 2500}}
  c3: {classes: {concrete/excellent: all, concrete/bad: all}}
  c4: {classes: {sett/good: all}}
  c5: {classes: {unpaved/very_bad: all}}
annotate: finds
learn_from: [V0.12]
