"""One reader for each kind of input: its shapes, its checks and its clean form."""
