"""Functions from metrics to metrics, and `checked`."""
