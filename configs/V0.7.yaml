description: The asphalt labels of V0.4 and of V0.5's c0 to c2
kind: labelled
labels: [V0.4, V0.5/c0, V0.5/c1, V0.5/c2]
types: [asphalt]
