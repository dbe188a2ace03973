"""What leaves a workspace: the release, the report and the road map."""
