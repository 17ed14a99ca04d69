"""Telling symmetry from real modes, and both from poor mixing."""
