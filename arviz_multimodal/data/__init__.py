"""The one place that knows both ArviZ generations, and labelled <-> plain arrays."""
