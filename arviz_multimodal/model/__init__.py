"""The user's model as batched functions of the stored values."""
