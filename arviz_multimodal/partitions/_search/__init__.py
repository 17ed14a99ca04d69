"""The search for the partition of least expected loss."""
