"""Build labelled datasets of road surface type and quality."""
