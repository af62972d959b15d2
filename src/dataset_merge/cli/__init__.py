"""The `dataset-merge` command."""
