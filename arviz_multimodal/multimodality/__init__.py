"""What is left once symmetry is removed: modes, their mass, one draw, and a verdict."""
