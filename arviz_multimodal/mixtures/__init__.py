"""Relabelling of mixture components, and membership probabilities."""
