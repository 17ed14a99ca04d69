"""Summaries of a posterior over partitions."""
