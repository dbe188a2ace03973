"""The settings of a workspace and the versions of a dataset, as validated YAML."""
