"""The estimation sample: the only way to the rows, in memory or on Dask."""
