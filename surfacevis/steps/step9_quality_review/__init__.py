"""Step 9: send back each photo whose predicted quality is more than one grade from its label, either way."""
