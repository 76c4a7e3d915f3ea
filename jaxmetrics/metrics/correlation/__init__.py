"""Correlation and concordance."""
