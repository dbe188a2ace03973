"""Label Studio, agreement and the history of labels."""
