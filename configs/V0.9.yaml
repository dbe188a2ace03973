description: All labels of V0.4 and V0.5
kind: labelled
labels: [V0.4, V0.5/c0, V0.5/c1, V0.5/c2, V0.5/c3, V0.5/c4, V0.5/c5, V0.5/c6, V0.5/c7]
