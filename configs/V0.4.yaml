description: "The first labelled pool: 100 photos per class from 1,000 random tiles"
extends: V0.3
photos: {months: null, hours: null} # the model needs snow and night photos, to learn what is unusable
annotate: all
