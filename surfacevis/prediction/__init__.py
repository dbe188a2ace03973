"""Everything about predictions that needs no torch: files, the filter, error review, search and the VLM client."""
