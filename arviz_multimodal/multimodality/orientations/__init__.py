"""The mass of each copy of a mode when the prior breaks a finite symmetry, and reweighted draws."""
