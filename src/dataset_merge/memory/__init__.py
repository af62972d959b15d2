"""What is remembered from run to run, in a named key-value store. docs/architecture.md has the format."""
