description: V0.11 after a review of the qualities of paving stones
kind: labelled
labels: [V0.11]
review: [quality]
review_types: [paving_stones]
