"""Other libraries' types: data frames, tensors and sources of batches, taken apart into NumPy."""
