"""Step 7: from people's answers to labels and class folders."""
