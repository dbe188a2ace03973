description: The paving stone labels of V0.4 and of V0.5's c0 to c4
kind: labelled
labels: [V0.4, V0.5/c0, V0.5/c1, V0.5/c2, V0.5/c3, V0.5/c4]
types: [paving_stones]
