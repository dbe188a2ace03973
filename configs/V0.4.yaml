description: "The first labelled pool: 100 photos a class from 1,000 random tiles"
extends: V0.3
photos: {months: null, hours: null} # snow and night teach the model what is unusable
annotate: all
