"""The steps of the method: a folder for each, with its declaration and its work."""
