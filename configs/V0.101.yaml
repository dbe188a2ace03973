description: Photos to search for rare qualities of asphalt and paving stones
draws_from: [V0.100/c1, V0.100/c2, V0.5X/c1, V0.5X/c2]
annotate: finds
learn_from: [V0.12]
