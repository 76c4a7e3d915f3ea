"""Sorting, selection, counting and accurate sums: the only code that knows the platform."""
