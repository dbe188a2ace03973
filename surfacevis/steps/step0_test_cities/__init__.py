"""Step 0: draw the test set from the test cities, and note what must stay out of training."""
