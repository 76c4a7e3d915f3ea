"""The mergeable summaries that every metric is computed from."""
