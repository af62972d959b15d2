"""What is remembered from run to run, in a named key-value store. docs/memory.md has the format."""
