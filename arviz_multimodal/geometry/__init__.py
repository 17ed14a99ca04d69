"""The aligners of points in space and of angles on a circle."""
