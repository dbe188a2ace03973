"""What a user can ask for, besides running the pipeline: one module for each command."""
