"""`explore`: look for the modes that no chain found, and run chains in them."""
