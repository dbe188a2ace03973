description: The labels of V0.4 and of V0.5's c0 and c1
kind: labelled
labels: [V0.4, V0.5/c0, V0.5/c1]
