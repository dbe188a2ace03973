description: V0.10 plus a random tenth of the photos that the filter discarded
kind: labelled
labels: [V0.10]
audit: {of: V0.5, share: 0.1}
