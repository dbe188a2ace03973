description: The asphalt labels up to V0.5's c2
kind: labelled
labels: [V0.4, V0.5/c0, V0.5/c1, V0.5/c2]
types: [asphalt]
