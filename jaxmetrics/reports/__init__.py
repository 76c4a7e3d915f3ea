"""Reports on many models."""
