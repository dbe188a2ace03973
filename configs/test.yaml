description: The workspace's test set, selected from the test cities
kind: test
seed: 1
matching: null
selection: {per_class: 200, max_per_sequence: 10, max_per_cell: 5} # here, per_class means per city
