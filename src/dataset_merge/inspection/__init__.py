"""Looks at a sample of the rows, to describe the columns, find the key, and advise."""
