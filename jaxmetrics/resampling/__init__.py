"""Scoring models on bootstrap resamples."""
