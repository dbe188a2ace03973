description: "As published: V0.12, the labelled search results and the test set"
kind: labelled
labels: [V0.12, V0.100, V0.5X, V0.101, V0.102, V0.103, V0.200, test]
