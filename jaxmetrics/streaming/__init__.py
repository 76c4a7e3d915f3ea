"""Metrics over batches: their state, its merging across devices, and its stored format."""
