"""Agreement between two partitions of the rows."""
