"""Groups of transforms, on plain arrays: how each matches, acts, samples and counts."""
