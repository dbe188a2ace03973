description: "A quick start for one town: one annotator, no model, a fifth of the photos kept for testing"
tiles: {strategy: all, hold_out: 0.2}
selection: {per_class: 60, max_per_cell: 3, cell_m: 100, caps: per_class}
annotators: 1
