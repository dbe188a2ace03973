"""The steps of the method, and the commands that run them."""
