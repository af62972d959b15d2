"""Which rows are copies of each other, beyond equal keys, and which copy to keep."""
