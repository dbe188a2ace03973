"""Steps 1–3 for a version whose tiles, images or matches were imported."""
