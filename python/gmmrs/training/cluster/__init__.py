"""Dask: the rows stay with the workers, and only models and statistics travel."""
