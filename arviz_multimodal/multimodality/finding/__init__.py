"""Finding the modes of a cloud of draws."""
