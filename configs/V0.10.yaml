description: V0.9 after a review of types
kind: labelled
labels: [V0.9]
review: [type]
