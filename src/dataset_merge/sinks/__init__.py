"""Gets each row to its destination exactly once, and charges for it. See docs/architecture.md."""
