"""What the report and the road map share: one-file pages, their colours and their map."""
