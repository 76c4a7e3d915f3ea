"""A metric, its bound options, its plan, and one runner for host and device."""
