"""Metrics of scores that rank the rows or the classes."""
