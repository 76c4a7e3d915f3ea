"""Metrics that weigh errors by their costs."""
