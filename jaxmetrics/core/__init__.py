"""What a metric is, and how one is called, compiled and finished."""
