"""What a version holds: its chunks, tables, lineage and predictions, and the rule against leaks."""
