"""Alignment of factor loadings: varimax, signed permutations and Procrustes."""
