description: V0.10 and a random tenth of what the filter discarded
kind: labelled
labels: [V0.10]
audit: {of: V0.5, share: 0.1}
