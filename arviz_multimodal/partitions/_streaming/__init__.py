"""Partitions of more items than memory holds, in a few passes on Dask's scheduler."""
