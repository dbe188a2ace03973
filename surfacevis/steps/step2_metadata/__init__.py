"""Step 2: the photos of the chosen tiles, each once. The tiles themselves stay in the shared store."""
