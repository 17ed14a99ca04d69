"""Plots of result groups. Matplotlib is imported inside functions, so only when one is drawn."""
