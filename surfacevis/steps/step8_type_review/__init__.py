"""Step 8: send back each photo whose type, predicted by a model that never saw it, differs from its label."""
