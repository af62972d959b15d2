"""Sets, indexes, row stores and a sorter that move to the disk when they outgrow their share of memory."""
