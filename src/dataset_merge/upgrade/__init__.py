"""All that reads what an earlier release stored, and carries its runs on."""
