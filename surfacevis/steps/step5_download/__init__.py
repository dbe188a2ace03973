"""Step 5: download a chunk's photos. Deleted ones are reported to step 4, which replaces them."""
